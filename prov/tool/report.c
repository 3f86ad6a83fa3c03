// SPDX-License-Identifier: BSD-2-Clause
#include "summary.h"

static const char help[] =
	"Usage: fi_memmon report [OPTION...] FILE...\n"
	"Gives a verdict for each job in the reports that FI_MEMMON_REPORT wrote, and names the\n"
	"ranks to look at. A file may hold many reports, among other text; - is standard input.\n\n"
	"  -J, --job ID   only this job; \"none\" is for reports without an id\n"
	"  -v, --verbose  show the processes, sources and owners even if nothing is wrong\n"
	"  -j, --json     print JSON\n"
	"  -h, --help     show this text\n";

struct request {
	const char *job;
	bool json, verbose;
};

static struct request parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "job", required_argument, NULL, 'J' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	struct request request = { 0 };

	for (int letter; (letter = mm_option(argc, argv, ":J:vjh", options, help)) != -1;) {
		if (letter == 'J' && request.job)
			mm_refuse("report takes one job at a time");
		else if (letter == 'J')
			request.job = optarg;
		else
			*(letter == 'v' ? &request.verbose : &request.json) = true;
	}
	if (optind == argc)
		mm_refuse("report needs the files that FI_MEMMON_REPORT named");
	return request;
}

/* Among many jobs, one damaged report casts no doubt on those whose ranks are all there. */
static struct mm_summary summarise_job(const struct mm_group *job, bool damaged, bool alone)
{
	struct mm_summary summary = mm_summarise(job->members, job->count, 0);

	if (damaged && (alone || !summary.size))
		summary = mm_summarise(job->members, job->count, MM_INCOMPLETE);
	summary.all.value = job->value;
	mm_summary_compare(&summary);
	return summary;
}

static enum mm_verdict show_several(const struct request *request, struct mm_processes *list,
				    const struct mm_summary *jobs, size_t count)
{
	enum mm_verdict worst = MM_UNUSED;
	size_t failed = 0;

	for (size_t i = 0; i < count; i++) {
		failed += !mm_verdict_passes(jobs[i].verdict);
		if (worst == MM_UNUSED || (jobs[i].verdict != MM_UNUSED && jobs[i].verdict > worst))
			worst = jobs[i].verdict;
	}
	if (list->incomplete && mm_verdict_passes(worst))
		worst = MM_UNVERIFIED;
	if (request->json) {
		struct mm_summary whole = mm_summarise(list->at, list->count, 0);

		whole.verdict = worst;
		mm_summary_print_json(stdout, &whole, NULL, list->spool, jobs, count);
		return worst;
	}
	mm_line(stdout,
		"memmon: %s. Saw %zu jobs, of which %zu did not pass%s; --job ID shows one.",
		mm_verdict_words(worst), count, failed,
		list->incomplete ? ", and input that could not be read" : "");
	for (size_t i = 0; i < count; i++) {
		const char *subject = mm_phrase("job %s", jobs[i].all.value);

		if (request->verbose) {
			putchar('\n');
			mm_summary_print(stdout, subject, &jobs[i], true);
		} else {
			mm_verdict_print(stdout, subject, &jobs[i]);
		}
	}
	return worst;
}

static int show(const struct request *request, struct mm_processes *list)
{
	const struct mm_group *groups =
		mm_groups(&(struct mm_group){ NULL, list->at, list->count }, MM_FACT_JOB);
	struct mm_summary *jobs = NULL;
	size_t count = 0;

	for (const struct mm_group *job = groups; job->value; job++)
		if (!request->job || !strcmp(job->value, request->job))
			MM_APPEND(jobs, count,
				  summarise_job(job, list->incomplete, !groups[1].value));
	mm_keep(jobs);
	if (!jobs) {
		mm_complain("no report is of the job \"%s\"; without --job, the jobs are listed",
			    request->job);
		return MM_EXIT_USAGE;
	}
	if (count > 1)
		return mm_exit_status(!mm_verdict_passes(show_several(request, list, jobs, count)));
	if (request->json)
		mm_summary_print_json(stdout, jobs, NULL, list->spool, jobs, 1);
	else
		mm_summary_print(stdout, "memmon", jobs, request->verbose);
	return mm_exit_status(!mm_verdict_passes(jobs->verdict));
}

int mm_report_main(int argc, char **argv)
{
	const struct request request = parse(argc, argv);
	struct mm_processes list = mm_processes_create(request.json);
	int status;

	while (optind < argc)
		mm_read_reports(&list, argv[optind++]);
	status = list.count ? show(&request, &list) : MM_EXIT_USAGE;
	mm_processes_destroy(&list);
	return status;
}
