// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tool.h"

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
	"  -h, --help              show this text\n";

struct request {
	long pid, count;
	double interval;
	bool json, verbose;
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
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	struct request request = { 0 };

	for (int letter; (letter = mm_option(argc, argv, ":i:c:vjh", options, help)) != -1;) {
		if (letter == 'i')
			request.interval = seconds(optarg);
		else if (letter == 'c')
			request.count = mm_positive(optarg, INT_MAX, "count");
		else if (letter == 'v')
			request.verbose = true;
		else
			request.json = true;
	}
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

static const char *explain(int error)
{
	switch (error) {
	case -ESRCH:
		return "there is no such process";
	case -EACCES:
		return "you may not inspect it; be its user, or root";
	case -ENODATA:
		return "it has no statistics: it has not loaded memmon, has switched it off, or "
		       "has closed memmon's descriptor";
	case -EPROTO:
		return "it uses another version of memmon; use that version's fi_memmon";
	default:
		return strerror(-error);
	}
}

static void print(const struct request *request, const struct mm_summary *summary, json_t *without,
		  bool first)
{
	json_t *group = mm_need(json_pack("{s:O}", "pids", without));
	char *who = mm_group_name(group);

	if (!summary->count)
		puts("No process that you may inspect has statistics of this memmon.");
	else if (request->count > 1)
		mm_processes_print(stdout, summary, first || !request->pid);
	else
		mm_summary_print(stdout, summary,
				 MM_PRINT_LIVE | (request->verbose ? MM_PRINT_DETAILS : 0));
	if (*who)
		mm_line(stdout, "Using libfabric and an RDMA device without this memmon: %s", who);
	free(who);
	json_decref(group);
}

/* Takes over one process's report; without one, shows all. Returns the exit status. */
static int show(const struct request *request, json_t *report, bool first)
{
	struct mm_summary *summary = mm_summary_create(request->json);
	json_t *without = mm_need(json_array());
	json_t *reports = report ? json_pack("[o]", report) : mm_live_reports(without);
	const char *why = NULL;
	json_t *threads = mm_regions_by_thread(&why);
	bool finding = false;
	size_t i;

	json_array_foreach(reports, i, report) {
		mm_live_add_regions(report, threads);
		finding |= mm_get_text(report, "unused", NULL) != NULL;
		mm_summary_add(report, NULL, 0, summary);
	}
	summary->unreadable = json_array_size(without);
	mm_summary_finish(summary);
	finding |= !summary->count;
	if (why && first && summary->count)
		mm_complain("the kernel's regions are not shown: %s", why);
	if (request->json)
		mm_summary_print_json(stdout, summary,
				      json_pack("{s:O}", "without_memmon", without));
	else
		print(request, summary, without, first);
	json_decref(threads);
	json_decref(reports);
	json_decref(without);
	mm_summary_destroy(summary);
	return mm_exit_status(finding);
}

static void pause_for(double interval)
{
	time_t whole = (time_t)interval;

	nanosleep(&(struct timespec){ whole, (long)((interval - (double)whole) * 1e9) }, NULL);
}

int mm_stat_main(int argc, char **argv)
{
	const struct request request = parse(argc, argv);
	int status = MM_EXIT_GOOD;

	for (long sample = 0; sample < request.count && status != MM_EXIT_USAGE; sample++) {
		json_t *report = NULL;
		int ret;

		if (sample)
			pause_for(request.interval);
		ret = request.pid ? mm_live_report(request.pid, &report) : 0;
		/* A process that is ending closes its descriptors before it is gone. */
		if (ret && sample) {
			mm_complain("pid %ld has ended, or no longer has statistics", request.pid);
			break;
		}
		if (ret) {
			mm_complain("pid %ld: %s", request.pid, explain(ret));
			return ret == -ENODATA ? MM_EXIT_FINDING : MM_EXIT_USAGE;
		}
		status = show(&request, report, !sample);
	}
	return status;
}
