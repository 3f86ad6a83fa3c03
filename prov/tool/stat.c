// SPDX-License-Identifier: BSD-2-Clause
#include "summary.h"

#define SHORTEST 0.01
#define LONGEST 86400.0

static struct {
	const char *interval_text, *count_text;
	long pid, count;
	double interval;
	bool json, verbose, prometheus;
} request;

static const char usage[] =
	"stat [OPTION...] [PID]\n"
	"Shows the counts of one running process, or of all that you may inspect, beside the\n"
	"kernel's count of their memory regions.\n";

static const struct mm_option options[] = {
	{ 'i', "interval", "repeat until the process ends", NULL, "SECONDS",
	  &request.interval_text },
	{ 'c', "count", "stop after N samples", NULL, "N", &request.count_text },
	{ 'v', "verbose", "show the sources and the owners of libc's functions", &request.verbose },
	{ 'j', "json", "print JSON, a line for each sample", &request.json },
	{ 'p', "prometheus", "print metrics for node_exporter", &request.prometheus },
	{ 0 },
};

static long positive(const char *text, const char *what)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < 1 || number > INT_MAX)
		mm_refuse("\"%s\" is not a %s; use a whole number from 1 to %d", text, what,
			  INT_MAX);
	return number;
}

static double seconds(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !(value >= SHORTEST && value <= LONGEST))
		mm_refuse("\"%s\" is not an interval; use seconds from %g to %g", text, SHORTEST,
			  LONGEST);
	return value;
}

static void parse(int argc, char **argv)
{
	char **words = mm_parse(argc, argv, usage, options, false);

	if (request.prometheus && (request.json || request.count_text || request.interval_text))
		mm_refuse("--prometheus prints one sample, and no JSON");
	if (words[0] && words[1])
		mm_refuse("stat takes one pid at most; without one it shows every process");
	request.pid = words[0] ? positive(words[0], "pid") : 0;
	request.interval = seconds(request.interval_text ?: "1");
	request.count = request.interval_text ? LONG_MAX : 1;
	if (request.count_text)
		request.count = positive(request.count_text, "count");
}

/* Returns the exit status. */
static int show(const struct mm_processes *list, bool first)
{
	struct mm_summary summary = mm_summarise(list->at, list->count,
						 MM_LIVE | (list->incomplete ? MM_INCOMPLETE : 0));
	const char *why;

	/* The metrics hold the verdict, and a collector drops a failing command's output. */
	if (request.prometheus) {
		mm_prometheus_print(&summary, &list->without);
		return mm_exit_status(false);
	}
	why = mm_regions_count(list);
	for (size_t i = 0; why && i < list->count; i++)
		list->at[i]->regions = list->at[i]->region_bytes = MM_NONE;
	if (why && first && list->count)
		mm_complain("the kernel's regions are not shown: %s", why);
	mm_summary_compare(&summary);
	if (request.json)
		mm_summary_print_json(stdout, &summary, list, NULL, NULL, 0);
	else if (!list->count)
		puts("No process that you may inspect has statistics of this memmon.");
	else if (request.count > 1)
		mm_table_print(stdout, &summary, first || !request.pid);
	else
		mm_summary_print(stdout, "memmon", &summary, request.verbose);
	if (list->without.count && !request.json)
		mm_line(stdout, "Using libfabric and an RDMA device without this memmon: %s",
			mm_runs_name(&list->without, "pid"));
	return mm_exit_status(!mm_verdict_passes(summary.verdict));
}

int mm_stat_main(int argc, char **argv)
{
	int status = MM_EXIT_GOOD, ret = 0;

	parse(argc, argv);
	for (long sample = 0; sample < request.count && !ret && status != MM_EXIT_USAGE; sample++) {
		struct mm_processes list = mm_processes_create(request.json);
		time_t whole = (time_t)request.interval;
		struct timespec pause = { whole, (long)((request.interval - (double)whole) * 1e9) };

		if (sample)
			nanosleep(&pause, NULL);
		if (request.pid)
			ret = mm_live_add(&list, request.pid);
		else
			mm_live_add_all(&list);
		mm_runs_finish(&list.without);
		if (!ret) {
			status = show(&list, !sample);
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
