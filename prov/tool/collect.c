// SPDX-License-Identifier: BSD-2-Clause
/* Gathers what the processes of "fi_memmon run" leave: records on this node, reports elsewhere. */
#include <dirent.h>
#include <errno.h>

#include "summary.h"

static struct {
	struct mm_wishes wishes;
	struct mm_processes list;
	char *folder;
	int records;
	unsigned int flags; /* for mm_summarise() */
	FILE *out;
} run;

/* Makes a folder for this run's reports. NFS cannot append atomically, so each host has a file. */
static char *create_folder(const char *parent)
{
	const char *absolute = mm_keep(realpath(parent, NULL));
	char *folder = absolute ? mm_keep(mm_format("%s/memmon-XXXXXX", absolute)) : NULL;

	if (!folder || !mkdtemp(folder))
		mm_refuse("cannot create a folder in %s: %s", parent, strerror(errno));
	setenv(MM_SHARED_VARIABLE,
	       mm_phrase("%s/%%h", (char *)mm_keep(mm_pattern_quote(folder, false))), 1);
	return folder;
}

/* The plugin never learns of a variable that libfabric does not take for a parameter. */
static void check_names(void)
{
	static const char prefix[] = "FI_MEMMON_", names[] = "SOURCES, CACHE, FILES, CUDA, REPORT";

	for (char **entry = environ; *entry; entry++) {
		const char *name = mm_phrase("%.*s", (int)strcspn(*entry, "="), *entry);

		if (strncmp(name, prefix, strlen(prefix)) != 0 ||
		    mm_list_has(names, ", ", name + strlen(prefix)))
			continue;
		mm_complain("%s is not a setting; those end in %s", name, names);
		run.flags |= MM_MISSPELT;
	}
}

void mm_collect_start(const struct mm_wishes *wishes)
{
	run.wishes = *wishes;
	check_names();
	run.out = wishes->output ? mm_create(wishes->output) : stderr;
	run.records = mm_records_create();
	mm_records_fit();
	if (wishes->trace)
		mm_tracer_start(wishes->trace);
	run.list = mm_processes_create(wishes->json);
	if (wishes->shared)
		run.folder = create_folder(wishes->shared);
}

static void add_record(const struct mm_record *record, void *unused)
{
	mm_processes_add_record(&run.list, record);
	if (run.wishes.trace)
		mm_tracer_review(record);
}

/* Reads the reports in the folder, and removes it. */
static void read_folder(void)
{
	DIR *folder = opendir(run.folder);

	if (!folder) {
		mm_complain("cannot read %s: %s", run.folder, strerror(errno));
		run.list.incomplete = true;
		return;
	}
	for (const struct dirent *entry; (entry = readdir(folder));) {
		const char *file = mm_phrase("%s/%s", run.folder, entry->d_name);

		if (entry->d_name[0] != '.') {
			mm_read_reports(&run.list, file);
			unlink(file);
		}
	}
	closedir(folder);
	rmdir(run.folder);
}

/* The first `local` processes, which are sorted, may have left a report besides their record. */
static void drop_repeats(size_t local)
{
	struct mm_process **at = run.list.at;
	size_t kept = local;

	for (size_t i = local; i < run.list.count; i++)
		if (!bsearch(&at[i], at, local, sizeof(void *), mm_by_rank))
			at[kept++] = at[i];
	run.list.count = kept;
}

static struct mm_summary collect(void)
{
	struct mm_summary summary;

	if (mm_records_visit(run.records, add_record, NULL)) {
		mm_complain("this node's statistics are past the limit of %d records",
			    MM_MAX_RECORDS);
		run.list.incomplete = true;
	}
	summary = mm_summarise(run.list.at, run.list.count, 0);
	if (run.wishes.trace)
		mm_tracer_finish(!summary.missing.count && !summary.size_unknown);
	if (run.folder) {
		read_folder();
		drop_repeats(summary.all.count);
	}
	summary = mm_summarise(run.list.at, run.list.count,
			       run.flags | (run.list.incomplete ? MM_INCOMPLETE : 0));
	mm_summary_compare(&summary);
	/* A script may well launch several jobs. */
	summary.duplicates.count = 0;
	return summary;
}

static void print(const struct mm_summary *summary)
{
	if (summary->all.count)
		mm_summary_print(run.out, "memmon", summary, run.wishes.verbose);
	else
		mm_line(run.out,
			"memmon: NOT VERIFIED. On %s, no process loaded the plugin. \"fi_memmon "
			"check --program\" tells whether a program would.",
			run.folder ? "any node that could write the shared folder" : "this node");
	if (!run.folder && (!summary->all.count || summary->missing.count))
		mm_line(run.out, "Ranks on other nodes are seen only with --shared FOLDER.");
	else if (summary->missing.count)
		mm_line(run.out,
			"A rank leaves no report if it was killed, if its node lacks the shared "
			"folder, or if it ran without memmon.");
	if (run.wishes.trace)
		mm_tracer_print(run.out, summary->verdict == MM_PROTECTED);
}

bool mm_collect_finish(int status)
{
	struct mm_summary summary = collect();

	if (status >= 0 && run.wishes.json)
		mm_summary_print_json(
			run.out, &summary,
			json_pack("{s:o*}", "trace", run.wishes.trace ? mm_tracer_json() : NULL),
			run.list.spool, NULL, 0);
	else if (status >= 0)
		print(&summary);
	if (run.wishes.output) {
		mm_flush(run.out, run.wishes.output);
		fclose(run.out);
	}
	mm_processes_destroy(&run.list);
	if (status || !run.wishes.require || mm_verdict_passes(summary.verdict))
		return true;
	mm_complain("the command succeeded, but the job was %s", mm_verdict_name(summary.verdict));
	return false;
}
