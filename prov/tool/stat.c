// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "live.h"
#include "regions.h"
#include "summary.h"

#define SHORTEST 0.01
#define LONGEST 86400.0

static const char help[] =
	"Usage: fi_memmon stat [OPTION...] [PID]\n"
	"Shows the counts of one running process, or of all that you may inspect, beside the\n"
	"kernel's count of their memory regions.\n\n"
	"  -i, --interval SECONDS  repeat, until interrupted or the process ends\n"
	"  -c, --count N           stop after N samples (a second apart, without -i)\n"
	"  -j, --json              print JSON, a line for each sample\n"
	"  -h, --help              show this text\n";

struct request {
	long pid, count;
	double interval;
	bool json;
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
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	struct request request = { 0 };

	for (int letter; (letter = mm_option(argc, argv, ":i:c:jh", options, help)) != -1;) {
		if (letter == 'i')
			request.interval = seconds(optarg);
		else if (letter == 'c')
			request.count = mm_positive(optarg, INT_MAX, "count");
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
		       "has "
		       "closed memmon's descriptor";
	case -EPROTO:
		return "it uses another version of memmon; use that version's fi_memmon";
	default:
		return strerror(-error);
	}
}

/* Takes over the reports. Returns the exit status that they call for. */
static int show(const struct request *request, json_t *reports, bool first)
{
	const char *why = NULL;
	json_t *threads = mm_regions_by_thread(&why), *report, *summary;
	size_t count = json_array_size(reports), i;
	bool finding = !count;

	json_array_foreach(reports, i, report) {
		mm_live_add_regions(report, threads);
		finding |= mm_get_text(report, "unused", NULL) != NULL;
	}
	json_decref(threads);
	if (why && first && count)
		mm_complain("the kernel's regions are not shown: %s", why);
	summary = mm_summary(reports);
	if (request->json)
		mm_json_print(stdout, summary);
	else if (!count)
		puts("No process that you may inspect has loaded memmon.");
	else if (request->count > 1)
		mm_processes_print(stdout, json_object_get(summary, "processes"),
				   first || !request->pid);
	else
		mm_summary_print(stdout, summary, SIZE_MAX);
	json_decref(summary);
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
		status = show(&request, report ? json_pack("[o]", report) : mm_live_reports(),
			      !sample);
	}
	return status;
}
