// SPDX-License-Identifier: BSD-2-Clause
/*
 * Adds up reports one at a time. A job can have 100,000 of them, so none is kept: a process is a
 * small struct, what it has in common with others is in a profile, and its JSON waits in a file.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "tool.h"

#define SUMMARY_FORMAT 1
#define MAX_OFFENDERS 8
#define MAX_COMPARED 32

struct mm_summary *mm_summary_create(bool json)
{
	struct mm_summary *summary = mm_need(calloc(1, sizeof(*summary)));

	summary->total = mm_need(json_pack("{s:i,s:i,s:{},s:{}}", "hits", 0, "misses", 0,
					   "invalidated", "declined"));
	summary->offenders = mm_need(json_object());
	summary->strings = mm_need(json_object());
	summary->profile_index = mm_need(json_object());
	summary->spool = json ? tmpfile() : NULL;
	if (json && !summary->spool)
		mm_refuse("cannot create a temporary file: %s", strerror(errno));
	/* The command that "run" starts must not inherit it. */
	if (json)
		fcntl(fileno(summary->spool), F_SETFD, FD_CLOEXEC);
	return summary;
}

void mm_summary_destroy(struct mm_summary *summary)
{
	json_t *const values[] = { summary->total,	 summary->offenders,	summary->peak,
				   summary->differences, summary->missing,	summary->duplicates,
				   summary->strings,	 summary->profile_index };

	for (size_t i = 0; i < MM_COUNT(values); i++)
		json_decref(values[i]);
	for (struct mm_profile *profile = summary->profiles, *next; profile; profile = next) {
		next = profile->next;
		json_decref(profile->facts);
		json_decref(profile->key);
		free(profile);
	}
	if (summary->spool)
		fclose(summary->spool);
	free(summary->processes);
	free(summary);
}

static const char *intern(struct mm_summary *summary, const json_t *report, const char *key)
{
	const char *text = mm_get_text(report, key, "");

	if (!json_object_get(summary->strings, text))
		json_object_set_new(summary->strings, text, json_string(text));
	return mm_get_text(summary->strings, text, "");
}

/* Frees both strings. */
static void set_fact(json_t *facts, char *name, char *value)
{
	json_object_set_new(facts, name, json_string(value));
	free(name);
	free(value);
}

static void add_source_facts(json_t *facts, const char *name, const json_t *source)
{
	/* Whether a source was needed depends on what a rank happened to do. */
	bool on_demand = !strcmp(mm_get_text(source, "status", ""), "not_needed") &&
			 strcmp(name, "import") != 0;

	/* Before Linux 5.19, a running userfaultfd has a note, which one that is not needed lacks.
	 */
	on_demand |= !strcmp(name, "userfaultfd") && mm_get_flag(source, "running");
	set_fact(facts, mm_format(MM_FACT_SOURCE "%s", name), mm_describe_source(source));
	set_fact(facts, mm_format("source %s", name),
		 on_demand ? mm_format("on") : mm_describe_source(source));
}

static void add_setup_facts(json_t *facts, const json_t *report)
{
	const char *name;
	json_t *value;

	if (mm_get_text(report, "process", NULL))
		set_fact(facts, mm_format(MM_FACT_PROCESS), mm_describe_process(report));
	json_object_foreach(json_object_get(report, "sources"), name, value)
		add_source_facts(facts, name, value);
	json_object_foreach(json_object_get(report, "symbols"), name, value)
		set_fact(facts, mm_format("owner of %s", name),
			 mm_format("%s%s", mm_get_text(value, "owner", "unknown"),
				   mm_get_flag(value, "seen") ? "" : " (calls not seen)"));
	json_object_foreach(json_object_get(report, "declined"), name, value)
		/* "settling" is a matter of timing, and comes and goes in healthy ranks. */
		if (strcmp(name, "settling") != 0)
			set_fact(facts, mm_format("declined as %s", name),
				 mm_format("%s", json_integer_value(value) ? "some" : "none"));
}

/* The first release wrote no "protection", and had no plain processes. */
static const char *protection_of(const json_t *report)
{
	const json_t *sources = json_object_get(report, "sources");
	bool both = mm_get_flag(json_object_get(sources, "memhooks"), "running") &&
		    mm_get_flag(json_object_get(sources, "userfaultfd"), "running");

	return mm_get_text(report, "protection",
			   both && !mm_get_text(report, "unused", NULL) ? "full" : "unknown");
}

static struct mm_profile *create_profile(struct mm_summary *summary, const json_t *report)
{
	struct mm_profile *profile = mm_need(calloc(1, sizeof(*profile)));
	const char *unused = mm_get_text(report, "unused", NULL);

	profile->facts = mm_need(json_pack("{s:s,s:s*,s:s,s:s*}", "memmon",
					   unused ? "not used" : "used", "ended by",
					   mm_get_text(report, "ended", NULL), MM_FACT_PROTECTION,
					   protection_of(report), MM_FACT_UNUSED, unused));
	if (!unused)
		add_setup_facts(profile->facts, report);
	profile->next = summary->profiles;
	summary->profiles = profile;
	return profile;
}

/* Everything in a report that its facts depend on. */
static json_t *profile_key(const json_t *report)
{
	static const char *const members[] = { "unused",   "ended",  "protection", "process",
					       "bypasser", "bypass", "sources",	   "symbols" };
	json_t *key = mm_need(json_array()), *value;
	const char *name;

	for (size_t i = 0; i < MM_COUNT(members); i++)
		json_array_append(key, json_object_get(report, members[i]) ?: json_null());
	json_object_foreach(json_object_get(report, "declined"), name, value)
		if (json_integer_value(value) && strcmp(name, "settling") != 0)
			json_array_append_new(key, json_string(name));
	return key;
}

/* Comparing with a few keys is much faster than turning one into text for the index. */
static struct mm_profile *find_profile(struct mm_summary *summary, const json_t *report,
				       const json_t *key)
{
	struct mm_profile *profile = summary->profiles;
	char *text;

	for (int tries = 0; profile && tries < MAX_COMPARED; tries++, profile = profile->next)
		if (json_equal(key, profile->key))
			return profile;
	text = mm_need(json_dumps(key, JSON_COMPACT));
	profile = (void *)(intptr_t)mm_get_number(summary->profile_index, text);
	if (!profile) {
		profile = create_profile(summary, report);
		json_object_set_new(summary->profile_index, text, json_integer((intptr_t)profile));
	}
	free(text);
	return profile;
}

static struct mm_profile *profile_of(struct mm_summary *summary, const json_t *report)
{
	json_t *key = profile_key(report);
	struct mm_profile *profile = find_profile(summary, report, key);

	/* The newest key shares its values with the next reports, which makes them quick to
	 * compare. */
	json_decref(profile->key);
	profile->key = key;
	profile->count++;
	return profile;
}

/* Returns the report's own sum. */
static json_int_t add_counters(json_t *total, const json_t *report, const char *group)
{
	json_t *sums = json_object_get(total, group), *value;
	json_int_t sum = 0;
	const char *name;

	json_object_foreach(json_object_get(report, group), name, value) {
		if (json_integer_value(value) || !json_object_get(sums, name))
			mm_add_number(sums, name, json_integer_value(value));
		if (__builtin_add_overflow(sum, json_integer_value(value), &sum))
			sum = LLONG_MAX;
	}
	return sum;
}

static void add_offenders(json_t *offenders, const json_t *report)
{
	json_t *offender;
	size_t i;

	json_array_foreach(json_object_get(report, "offenders"), i, offender) {
		const char *reason = mm_get_text(offender, "reason", "");
		char *key = mm_format("%s %s", reason, mm_get_text(offender, "what", ""));
		json_t *sum = json_object_get(offenders, key);

		if (!sum) {
			sum = mm_need(json_pack("{s:s,s:s?}", "reason", reason, "what",
						mm_get_text(offender, "what", NULL)));
			json_object_set_new(offenders, key, sum);
		}
		mm_add_number(sum, "count", mm_get_number(offender, "count"));
		mm_add_number(sum, "bytes", mm_get_number(offender, "bytes"));
		free(key);
	}
}

static json_int_t optional_number(const json_t *report, const char *key)
{
	const json_t *value = json_object_get(report, key);

	return !value ? MM_ABSENT : json_is_integer(value) ? json_integer_value(value) : MM_NULL;
}

static void spool(FILE *file, struct mm_process *process, const json_t *report, const char *text,
		  size_t len)
{
	char *compact = NULL;

	if (!text || memchr(text, '\n', len) || memchr(text, '\r', len)) {
		text = compact = mm_need(json_dumps(report, JSON_COMPACT));
		len = strlen(text);
	}
	process->offset = ftello(file);
	process->len = len;
	if (fwrite(text, 1, len, file) != len)
		mm_refuse("cannot write a temporary file: %s", strerror(errno));
	free(compact);
}

void mm_summary_add(json_t *report, const char *text, size_t len, void *arg)
{
	struct mm_summary *summary = arg;
	struct mm_process *process;

	if (summary->count == summary->capacity) {
		summary->capacity = 2 * summary->capacity + 16;
		summary->processes = mm_need(
			reallocarray(summary->processes, summary->capacity, sizeof(*process)));
	}
	process = &summary->processes[summary->count++];
	*process = (struct mm_process){
		.pid = mm_get_number(report, "pid"),
		.hits = mm_get_number(report, "hits"),
		.misses = mm_get_number(report, "misses"),
		.invalidated = add_counters(summary->total, report, "invalidated"),
		.declined = add_counters(summary->total, report, "declined"),
		.rank = optional_number(report, "rank"),
		.size = optional_number(report, "size"),
		.regions = optional_number(report, "regions"),
		.region_bytes = optional_number(report, "region_bytes"),
		.host = intern(summary, report, "host"),
		.program = intern(summary, report, "program"),
		.step = intern(summary, report, "step"),
		.profile = profile_of(summary, report),
		.forked = mm_get_flag(report, "forked"),
	};
	mm_add_number(summary->total, "hits", process->hits);
	mm_add_number(summary->total, "misses", process->misses);
	add_offenders(summary->offenders, report);
	if (mm_get_number(report, "peak_pinned") > mm_get_number(summary->peak, "peak_pinned")) {
		json_decref(summary->peak);
		summary->peak = json_incref(report);
	}
	if (summary->spool)
		spool(summary->spool, process, report, text, len);
}

static int compare_numbers(json_int_t a, json_int_t b)
{
	return (a > b) - (a < b);
}

/* A process without a rank sorts among those of rank 0. */
static int by_rank(const void *left, const void *right)
{
	const struct mm_process *a = left, *b = right;

	return compare_numbers(a->rank < 0 ? 0 : a->rank, b->rank < 0 ? 0 : b->rank)
		       ?: strcmp(a->host, b->host) ?: compare_numbers(a->pid, b->pid);
}

/* Takes over an object of offenders, and returns the largest in an array. */
static json_t *largest(json_t *offenders)
{
	json_t *sorted = mm_need(json_array()), *offender;
	const char *key;

	json_object_foreach(offenders, key, offender) {
		size_t place = 0;

		while (place < json_array_size(sorted) &&
		       mm_get_number(json_array_get(sorted, place), "bytes") >=
			       mm_get_number(offender, "bytes"))
			place++;
		json_array_insert(sorted, place, offender);
		json_array_remove(sorted, MAX_OFFENDERS);
	}
	json_decref(offenders);
	return sorted;
}

void mm_summary_finish(struct mm_summary *summary)
{
	if (summary->count)
		qsort(summary->processes, summary->count, sizeof(*summary->processes), by_rank);
	summary->offenders = largest(summary->offenders);
	summary->differences = mm_differences(summary);
	if (summary->spool && fflush(summary->spool))
		mm_refuse("cannot write a temporary file: %s", strerror(errno));
}

static void print_process(FILE *out, FILE *spool, const struct mm_process *process)
{
	char *text = mm_need(malloc(process->len));

	if (pread(fileno(spool), text, process->len, process->offset) != (ssize_t)process->len)
		mm_refuse("cannot read a temporary file: %s", strerror(errno));
	fwrite(text, 1, process->len, out);
	free(text);
}

void mm_summary_print_json(FILE *out, const struct mm_summary *summary, json_t *extra)
{
	json_t *head = mm_need(json_pack(
		"{s:i,s:s,s:O,s:O,s:I,s:O,s:O*,s:O*}", "memmon_summary", SUMMARY_FORMAT, "verdict",
		mm_verdict_name(mm_verdict(summary)), "total", summary->total, "offenders",
		summary->offenders, "peak_pinned", mm_get_number(summary->peak, "peak_pinned"),
		"differences", summary->differences, "missing_ranks", summary->missing,
		"duplicate_ranks", summary->duplicates));
	char *text;

	if (summary->missing) {
		json_object_set_new(head, "ranks_seen", json_integer(summary->ranks_seen));
		json_object_set_new(head, "size",
				    summary->size && !summary->size_unknown
					    ? json_integer(summary->size)
					    : json_null());
	}
	json_object_update(head, extra);
	text = mm_need(json_dumps(head, JSON_COMPACT | JSON_EMBED));
	fprintf(out, "{%s,\"processes\":[", text);
	for (size_t i = 0; i < summary->count; i++) {
		if (i)
			fputc(',', out);
		print_process(out, summary->spool, &summary->processes[i]);
	}
	fputs("]}\n", out);
	free(text);
	json_decref(head);
	json_decref(extra);
}
