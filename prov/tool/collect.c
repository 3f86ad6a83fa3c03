// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>
#include <errno.h>

#include "tool.h"

struct collection {
	struct mm_summary *job, *node;
	json_t *local; /* process_key() of each process on this node */
	bool traced;
};

/*
 * Makes a folder for this run's reports. Each host has its own file: NFS cannot append atomically.
 */
static char *create_folder(const char *parent)
{
	char *absolute = realpath(parent, NULL), *folder, *quoted, *pattern;

	folder = absolute ? mm_format("%s/memmon-XXXXXX", absolute) : NULL;
	if (!folder || !mkdtemp(folder))
		mm_refuse("cannot create a folder in %s: %s", parent, strerror(errno));
	quoted = mm_pattern_quote(folder, false);
	pattern = mm_format("%s/%%h", quoted);
	setenv(MM_SHARED_VARIABLE, pattern, 1);
	free(pattern);
	free(quoted);
	free(absolute);
	return folder;
}

static char *process_key(const json_t *report)
{
	return mm_format("%lld %lld %s", mm_get_number(report, "pid"),
			 mm_get_number(report, "rank"), mm_get_text(report, "host", ""));
}

static void add_record(const struct mm_record *record, void *arg)
{
	struct collection *collection = arg;
	json_t *report = mm_need(mm_report_of(record));
	char *key = process_key(report);

	json_object_set_new(collection->local, key, json_null());
	mm_summary_add(report, NULL, 0, collection->job);
	mm_summary_add(report, NULL, 0, collection->node);
	if (collection->traced)
		mm_tracer_review(record);
	free(key);
	json_decref(report);
}

static void add_unless_local(json_t *report, const char *text, size_t len, void *arg)
{
	struct collection *collection = arg;
	char *key = process_key(report);

	if (!json_object_get(collection->local, key))
		mm_summary_add(report, text, len, collection->job);
	free(key);
}

/* Reads the reports in the folder, and removes it. */
static void collect_folder(const char *path, struct collection *collection)
{
	DIR *folder = opendir(path);

	if (!folder) {
		mm_complain("cannot read %s: %s", path, strerror(errno));
		collection->job->unreadable++;
		return;
	}
	for (const struct dirent *entry; (entry = readdir(folder));) {
		char *file = mm_format("%s/%s", path, entry->d_name);

		if (entry->d_name[0] != '.') {
			collection->job->unreadable +=
				!mm_read_reports(file, add_unless_local, collection);
			unlink(file);
		}
		free(file);
	}
	closedir(folder);
	rmdir(path);
}

static void collect(struct collection *collection, int records, const char *folder)
{
	struct mm_summary *job = collection->job;

	job->unreadable = mm_records_visit(records, add_record, collection);
	if (job->unreadable)
		mm_complain("processes that use another version of memmon are left out");
	if (folder)
		collect_folder(folder, collection);
	mm_summary_finish(job);
	mm_summary_count_ranks(job);
	/* A script may well launch several jobs. */
	json_array_clear(job->duplicates);
	mm_summary_finish(collection->node);
	mm_summary_count_ranks(collection->node);
}

static void print(FILE *out, const struct mm_wishes *request, const struct mm_summary *summary,
		  const json_t *trace)
{
	if (summary->count)
		mm_summary_print(out, summary, request->verbose ? MM_PRINT_DETAILS : 0);
	else
		mm_line(out,
			"memmon: NOT VERIFIED. On %s, no process loaded the plugin. \"fi_memmon "
			"check --program\" tells whether a program would.",
			request->shared ? "any node that could write the shared folder"
					: "this node");
	if (!request->shared && (!summary->count || json_array_size(summary->missing)))
		mm_line(out, "Ranks on other nodes are seen only with --shared FOLDER.");
	else if (json_array_size(summary->missing))
		mm_line(out,
			"A rank leaves no report if it was killed, if its node lacks the shared "
			"folder, or if it ran without memmon.");
	if (trace)
		mm_tracer_print(out, trace, mm_verdict(summary) == MM_PROTECTED);
}

/* Prints the summary, and returns its verdict. */
static enum mm_verdict summarise(const struct mm_wishes *request, struct collection *collection,
				 FILE *out)
{
	json_t *trace = request->trace ? mm_tracer_finish(collection->node) : NULL;

	if (request->json)
		mm_summary_print_json(out, collection->job, json_pack("{s:O*}", "trace", trace));
	else
		print(out, request, collection->job, trace);
	json_decref(trace);
	if (request->output) {
		mm_flush(out, request->output);
		fclose(out);
	}
	return mm_verdict(collection->job);
}

static struct mm_wishes wishes;
static struct collection collection;
static char *shared_folder;
static int records_fd;
static FILE *output;

void mm_collect_start(const struct mm_wishes *chosen)
{
	wishes = *chosen;
	output = wishes.output ? mm_create(wishes.output) : stderr;
	records_fd = mm_records_create();
	mm_records_fit();
	if (wishes.trace)
		mm_tracer_start(wishes.trace);
	collection.traced = wishes.trace;
	collection.job = mm_summary_create(wishes.json);
	collection.node = mm_summary_create(false);
	collection.local = mm_need(json_object());
	if (wishes.shared)
		shared_folder = create_folder(wishes.shared);
}

bool mm_collect_finish(int status)
{
	enum mm_verdict verdict;

	collect(&collection, records_fd, shared_folder);
	if (status < 0)
		return false;
	verdict = summarise(&wishes, &collection, output);
	if (status || !wishes.require || verdict == MM_PROTECTED || verdict == MM_UNUSED)
		return true;
	mm_complain("the command succeeded, but the job was %s", mm_verdict_name(verdict));
	return false;
}
