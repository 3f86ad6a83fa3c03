// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "summary.h"

#define SHORTEST 0.01
#define LONGEST 86400.0

static const char help[] =
	"Usage: fi_memmon stat [OPTION...] [PID]\n"
	"Shows the counts of one running process, or of all that you may inspect, beside the\n"
	"kernel's count of their memory regions.\n\n"
	"  -i, --interval SECONDS  repeat, until interrupted or the process ends\n"
	"  -c, --count N           stop after N samples (a second apart, without -i)\n"
	"  -v, --verbose           show the sources and the owners of libc's functions too\n"
	"  -j, --json              print JSON, a line for each sample\n"
	"  -p, --prometheus        print metrics for node_exporter's textfile collector\n"
	"  -h, --help              show this text\n";

struct request {
	long pid, count;
	double interval;
	bool json, verbose, prometheus;
};

static double seconds(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !(value >= SHORTEST && value <= LONGEST))
		mm_refuse("\"%s\" is not an interval; use seconds from %g to %g", text, SHORTEST,
			  LONGEST);
	return value;
}

static struct request parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "json", no_argument, NULL, 'j' },
		{ "prometheus", no_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	struct request request = { 0 };

	for (int letter; (letter = mm_option(argc, argv, ":i:c:vjph", options, help)) != -1;) {
		if (letter == 'i')
			request.interval = seconds(optarg);
		else if (letter == 'c')
			request.count = mm_positive(optarg, INT_MAX, "count");
		else if (letter == 'v')
			request.verbose = true;
		else
			*(letter == 'p' ? &request.prometheus : &request.json) = true;
	}
	if (request.prometheus && (request.json || request.count || request.interval > 0))
		mm_refuse("--prometheus prints one sample, and no JSON");
	if (argc - optind > 1)
		mm_refuse("stat takes one pid at most; without one it shows every process");
	if (optind < argc)
		request.pid = mm_positive(argv[optind], INT_MAX, "pid");
	if (!request.count)
		request.count = request.interval > 0 ? LONG_MAX : 1;
	if (request.interval <= 0)
		request.interval = 1;
	return request;
}

static void print(const struct request *request, const struct mm_summary *summary,
		  const struct mm_runs *without, bool first)
{
	if (!summary->all.count)
		puts("No process that you may inspect has statistics of this memmon.");
	else if (request->count > 1)
		mm_table_print(stdout, summary, first || !request->pid);
	else
		mm_summary_print(stdout, "memmon", summary, request->verbose);
	if (without->count)
		mm_line(stdout, "Using libfabric and an RDMA device without this memmon: %s",
			mm_runs_name(without, "pid"));
}

/* Without a pid, it fills the list first. Returns the exit status. */
static int show(const struct request *request, struct mm_processes *list, bool first)
{
	struct mm_runs without = request->pid ? (struct mm_runs){ 0 } : mm_live_add_all(list);
	struct mm_summary summary = mm_summarise(list->at, list->count,
						 MM_LIVE | (list->incomplete ? MM_INCOMPLETE : 0));
	const char *why;

	/* The metrics hold the verdict, and a collector drops the output of a command that fails.
	 */
	if (request->prometheus) {
		mm_prometheus_print(&summary, &without);
		return mm_exit_status(false);
	}
	why = mm_live_count_regions(list);
	if (why && first && list->count)
		mm_complain("the kernel's regions are not shown: %s", why);
	mm_summary_compare(&summary);
	if (request->json)
		mm_summary_print_json(stdout, &summary,
				      json_pack("{s:o}", "without_memmon", mm_runs_json(&without)),
				      list->spool, NULL, 0);
	else
		print(request, &summary, &without, first);
	return mm_exit_status(!mm_verdict_passes(summary.verdict));
}

static void pause_for(double interval)
{
	time_t whole = (time_t)interval;

	nanosleep(&(struct timespec){ whole, (long)((interval - (double)whole) * 1e9) }, NULL);
}

int mm_stat_main(int argc, char **argv)
{
	const struct request request = parse(argc, argv);
	int status = MM_EXIT_GOOD, ret = 0;

	for (long sample = 0; sample < request.count && !ret && status != MM_EXIT_USAGE; sample++) {
		struct mm_processes list = mm_processes_create(request.json);

		if (sample)
			pause_for(request.interval);
		ret = request.pid ? mm_live_add(&list, request.pid) : 0;
		if (!ret) {
			status = show(&request, &list, !sample);
		} else if (sample) {
			/* A process that is ending closes its descriptors before it is gone. */
			mm_complain("pid %ld has ended, or no longer has statistics", request.pid);
		} else {
			mm_complain("pid %ld: %s", request.pid, mm_live_explain(ret));
			status = ret == -ENODATA ? MM_EXIT_FINDING : MM_EXIT_USAGE;
		}
		mm_processes_destroy(&list);
	}
	return status;
}
