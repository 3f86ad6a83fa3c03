// SPDX-License-Identifier: BSD-2-Clause
#include "summary.h"

static const char *only_job;
static bool json, verbose;

static const char usage[] =
	"report [OPTION...] FILE...\n"
	"Gives a verdict for each job in the reports that FI_MEMMON_REPORT wrote, and names the\n"
	"ranks to look at. A file may hold many reports, among other text; - is standard input.\n";

static const struct mm_option options[] = {
	{ 'J', "job", "only this job; \"none\" is for reports without an id", NULL, "ID", &only_job,
	  MM_ONLY_ONCE },
	{ 'v', "verbose", "always show the processes, sources and owners", &verbose },
	{ 'j', "json", "print JSON", &json },
	{ 0 },
};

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

static enum mm_verdict show_several(struct mm_processes *list, const struct mm_summary *jobs,
				    size_t count)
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
	if (json) {
		struct mm_summary whole = mm_summarise(list->at, list->count, 0);

		whole.verdict = worst;
		mm_summary_print_json(stdout, &whole, list, NULL, jobs, count);
		return worst;
	}
	mm_line(stdout,
		"memmon: %s. Saw %zu jobs, of which %zu did not pass%s; --job ID shows one.",
		mm_verdicts[worst].words, count, failed,
		list->incomplete ? ", and input that could not be read" : "");
	for (size_t i = 0; i < count; i++) {
		const char *subject = mm_phrase("job %s", jobs[i].all.value);

		if (verbose) {
			putchar('\n');
			mm_summary_print(stdout, subject, &jobs[i], true);
		} else {
			mm_verdict_print(stdout, subject, &jobs[i]);
		}
	}
	return worst;
}

static int show(struct mm_processes *list)
{
	mm_group_list groups =
		mm_groups(&(struct mm_group){ NULL, list->at, list->count }, MM_FACT_JOB);
	MM_LIST(struct mm_summary) jobs = { 0 };

	MM_FOR_EACH(job, groups)
		if (!only_job || !strcmp(job->value, only_job))
			MM_APPEND(jobs, summarise_job(job, list->incomplete, groups.count == 1));
	mm_keep(jobs.at);
	if (!jobs.at) {
		mm_complain("no report is of the job \"%s\"; without --job, the jobs are listed",
			    only_job);
		return MM_EXIT_USAGE;
	}
	if (jobs.count > 1)
		return mm_exit_status(!mm_verdict_passes(show_several(list, jobs.at, jobs.count)));
	if (json)
		mm_summary_print_json(stdout, jobs.at, list, NULL, jobs.at, 1);
	else
		mm_summary_print(stdout, "memmon", jobs.at, verbose);
	return mm_exit_status(!mm_verdict_passes(jobs.at->verdict));
}

int mm_report_main(int argc, char **argv)
{
	char **files = mm_parse(argc, argv, usage, options, false);
	struct mm_processes list = mm_processes_create(json);
	int status;

	if (!*files)
		mm_refuse("report needs the files that FI_MEMMON_REPORT named");
	while (*files)
		mm_read_reports(&list, *files++);
	status = list.count ? show(&list) : MM_EXIT_USAGE;
	mm_processes_destroy(&list);
	return status;
}
