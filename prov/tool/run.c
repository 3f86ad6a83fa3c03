// SPDX-License-Identifier: BSD-2-Clause
/* Runs a command, and gathers what its processes leave: records on this node, reports elsewhere. */
#include <dirent.h>

#include "summary.h"

static struct {
	const char *output, *trace, *shared;
	bool require, local, verbose, json;
} run;

static const char usage[] =
	"run [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"Runs a command with the plugin enabled, also on the other nodes of mpirun, mpiexec and\n"
	"srun, then summarises its processes. The exit status is the command's.\n";

static const struct mm_option options[] = {
	{ 's', "shared", "summarise every node, through a folder that all can write", NULL,
	  "FOLDER", &run.shared },
	{ 'r', "require", "if the command succeeds, exit by the verdict", &run.require },
	{ 'l', "local", "leave the launchers' options and variables alone", &run.local },
	{ 'o', "output", "write the summary there", NULL, "FILE", &run.output },
	{ 't', "trace", "write verbs calls and releases there", NULL, "FILE", &run.trace },
	{ 'v', "verbose", "always show the processes, sources and owners", &run.verbose },
	{ 'j', "json", "write the summary as JSON", &run.json },
	{ 0 },
};

/* Makes a folder for this run's reports. NFS cannot append atomically, so each host has a file. */
static char *create_folder(const char *parent)
{
	const char *absolute = mm_keep(realpath(parent, NULL));
	char *folder = absolute ? mm_keep(mm_format("%s/memmon-XXXXXX", absolute)) : NULL;

	if (!folder || !mkdtemp(folder))
		mm_refuse("cannot create a folder in %s: %m", parent);
	setenv(MM_SHARED_VARIABLE, mm_phrase("%s/%%h", mm_pattern_quote(folder, false)), 1);
	return folder;
}

/* The plugin never learns of a variable that libfabric does not take for a parameter. */
static bool has_misspelt_setting(void)
{
	static const char prefix[] = "FI_MEMMON_", names[] = "SOURCES, CACHE, FILES, CUDA, REPORT";
	bool found = false;

	for (char **entry = environ; *entry; entry++) {
		const char *name = mm_phrase("%.*s", (int)strcspn(*entry, "="), *entry);

		if (strncmp(name, prefix, strlen(prefix)) != 0 ||
		    mm_list_has(names, ", ", name + strlen(prefix)))
			continue;
		mm_complain("%s is not a setting; those end in %s", name, names);
		found = true;
	}
	return found;
}

/* Reads this node's records, and ends the trace. It leaves the list sorted. */
static void read_records(struct mm_processes *list, int records)
{
	static struct mm_record record;
	struct mm_summary local;
	int ret;

	while ((ret = mm_records_next(records, &record)) > 0) {
		mm_processes_add_record(list, &record);
		if (run.trace)
			mm_tracer_review(&record);
	}
	if (ret) {
		mm_complain("this node's statistics are past the limit of %d records",
			    MM_MAX_RECORDS);
		list->incomplete = true;
	}
	local = mm_summarise(list->at, list->count, 0);
	if (run.trace)
		mm_tracer_finish(!local.missing.count && !local.size_unknown);
}

/* Reads the reports in the folder, and removes it. */
static void read_folder(struct mm_processes *list, const char *path)
{
	size_t local = list->count, kept = local;
	DIR *folder = opendir(path);

	if (!folder) {
		mm_complain("cannot read %s: %m", path);
		list->incomplete = true;
		return;
	}
	for (const struct dirent *entry; (entry = readdir(folder));) {
		const char *file = mm_phrase("%s/%s", path, entry->d_name);

		if (entry->d_name[0] != '.') {
			mm_read_reports(list, file);
			unlink(file);
		}
	}
	closedir(folder);
	rmdir(path);
	/* This node's processes have left a report besides their record. */
	for (size_t i = local; i < list->count; i++)
		if (!bsearch(&list->at[i], list->at, local, sizeof(void *), mm_by_rank))
			list->at[kept++] = list->at[i];
	list->count = kept;
}

static void print(FILE *out, const struct mm_summary *summary)
{
	if (summary->all.count)
		mm_summary_print(out, "memmon", summary, run.verbose);
	else
		mm_line(out,
			"memmon: NOT VERIFIED. On %s, no process loaded the plugin. \"fi_memmon "
			"check --program\" tells whether a program would.",
			run.shared ? "any node that could write the shared folder" : "this node");
	if (!run.shared && (!summary->all.count || summary->missing.count))
		mm_line(out, "Ranks on other nodes are seen only with --shared FOLDER.");
	else if (summary->missing.count)
		mm_line(out,
			"A rank leaves no report if it was killed, if its node lacks the shared "
			"folder, or if it ran without memmon.");
	if (run.trace)
		mm_tracer_print(out, summary->verdict == MM_PROTECTED);
}

int mm_run_main(int argc, char **argv)
{
	char **command = mm_parse(argc, argv, usage, options, true);
	struct mm_processes list = mm_processes_create(run.json);
	unsigned int flags = has_misspelt_setting() ? MM_MISSPELT : 0;
	struct mm_summary summary;
	const char *folder;
	int records, status;
	FILE *out;

	if (!*command)
		mm_refuse("run needs a command, as in: fi_memmon run -- mpirun ./program");
	setenv("FI_PROVIDER_PATH", mm_provider_path(NULL), 1);
	out = run.output ? mm_create(run.output) : stderr;
	records = mm_share(MM_RECORDS_NAME, MM_RECORDS_VARIABLE);
	mm_records_fit();
	if (run.trace)
		mm_tracer_start(run.trace);
	folder = run.shared ? create_folder(run.shared) : NULL;
	if (!run.local)
		mm_launchers_prepare((const char **)command);

	status = mm_child_run(command, run.trace ? mm_tracer_drain : NULL);

	read_records(&list, records);
	if (folder)
		read_folder(&list, folder);
	summary = mm_summarise(list.at, list.count, flags | (list.incomplete ? MM_INCOMPLETE : 0));
	mm_summary_compare(&summary);
	/* A script may well launch several jobs. */
	summary.duplicates.count = 0;
	if (status < 0)
		mm_complain("cannot run %s: %s", *command, strerror(-status));
	else if (run.json)
		mm_summary_print_json(out, &summary, &list, run.trace ? mm_tracer_json() : NULL,
				      NULL, 0);
	else
		print(out, &summary);
	if (run.output) {
		mm_flush(out, run.output);
		fclose(out);
	}
	mm_processes_destroy(&list);
	if (status < 0)
		return status == -ENOENT ? 127 : 126;
	if (status || !run.require || mm_verdict_passes(summary.verdict))
		return mm_child_mimic(status);
	mm_complain("the command succeeded, but the job was %s", mm_verdicts[summary.verdict].name);
	return MM_EXIT_FINDING;
}
