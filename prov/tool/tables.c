// SPDX-License-Identifier: BSD-2-Clause
/* A summary for people. */
#include <stdlib.h>
#include <string.h>

#include "summary.h"
#include "traits.h"

#define LABEL "%-13s"
#define ROW "%8s %6s %-16.16s %11s %9s %11s %9s %8s %13s"
#define CELL 24

static json_int_t sum(json_t *counters)
{
	json_t *total = mm_need(json_object()), *value;
	const char *name;
	json_int_t result;

	json_object_foreach(counters, name, value)
		mm_add_number(total, "sum", json_integer_value(value));
	result = mm_get_number(total, "sum");
	json_decref(total);
	return result;
}

static const char *cell(char text[CELL], json_t *value, const char *fallback)
{
	if (!json_is_object(value) && !json_is_integer(value))
		return fallback;
	snprintf(text, CELL, "%lld",
		 json_is_object(value) ? sum(value) : json_integer_value(value));
	return text;
}

void mm_processes_print(FILE *out, const json_t *reports, bool heading)
{
	static const char *const keys[] = { "pid",	   "rank",     "hits",	  "misses",
					    "invalidated", "declined", "regions", "region_bytes" };
	bool kernel = json_object_get(json_array_get(reports, 0), "regions");
	json_t *report;
	size_t i;

	if (heading)
		mm_line(out, ROW, "PID", "RANK", "PROGRAM", "HITS", "MISSES", "INVALIDATED",
			"DECLINED", kernel ? "REGIONS" : "", kernel ? "BYTES" : "");
	json_array_foreach(reports, i, report) {
		char room[8][CELL];
		const char *c[8];

		for (size_t k = 0; k < 8; k++)
			c[k] = cell(room[k], json_object_get(report, keys[k]),
				    k < 6 || kernel ? "-" : "");
		mm_line(out, ROW, c[0], c[1], mm_get_text(report, "program", "-"), c[2], c[3], c[4],
			c[5], c[6], c[7]);
	}
}

static void print_counters(FILE *out, const json_t *total, const char *key)
{
	json_t *counters = json_object_get(total, key), *value;
	const char *name;

	mm_line(out, LABEL "%lld", key, sum(counters));
	json_object_foreach(counters, name, value)
		if (json_integer_value(value))
			mm_line(out, LABEL "  %lld %s", "", json_integer_value(value), name);
}

/* Maps each name in every report's `key` to its descriptions, and those to groups. */
static json_t *gather(const json_t *reports, const char *key, char *(*describe)(const json_t *))
{
	json_t *names = mm_need(json_object()), *report, *value;
	const char *name;
	size_t i;

	json_array_foreach(reports, i, report) {
		json_object_foreach(json_object_get(report, key), name, value) {
			char *words = describe(value);

			mm_group_add(mm_get_or_add(names, name, json_object), words, report);
			free(words);
		}
	}
	return names;
}

static void print_states(FILE *out, const json_t *reports, const char *key, const char *label,
			 char *(*describe)(const json_t *))
{
	json_t *names = gather(reports, key, describe), *groups, *group;
	const char *name, *words;

	json_object_foreach(names, name, groups) {
		json_object_foreach(groups, words, group) {
			char *who = mm_group_name(group);
			bool all = json_object_size(groups) == 1;

			mm_line(out, LABEL "%-17s %s%s%s", label, name, words, all ? "" : " in ",
				all ? "" : who);
			label = "";
			free(who);
		}
	}
	json_decref(names);
}

/* Returns how many processes did not use memmon. */
static size_t print_unused(FILE *out, const json_t *reports)
{
	json_t *groups = mm_need(json_object()), *value;
	size_t count = 0, i;
	const char *why;

	json_array_foreach(reports, i, value) {
		why = mm_get_text(value, "unused", NULL);
		if (why)
			mm_group_add(groups, why, value);
	}
	json_object_foreach(groups, why, value) {
		char *who = mm_group_name(value);

		mm_line(out, "memmon was not used by %s: %s", who, why);
		count += mm_group_size(value);
		free(who);
	}
	json_decref(groups);
	return count;
}

static void print_differences(FILE *out, const json_t *differences)
{
	json_t *entry;
	size_t i;

	json_array_foreach(differences, i, entry) {
		char *who = mm_group_name(entry);

		mm_line(out, LABEL "%s: %s: %s (others: %s)", i ? "" : "differences", who,
			mm_get_text(entry, "what", ""), mm_get_text(entry, "value", ""),
			mm_get_text(entry, "usual", ""));
		free(who);
	}
}

static void print_group(FILE *out, const char *label, const json_t *group)
{
	char *who = mm_group_name(group);

	if (*who)
		mm_line(out, LABEL "%s", label, who);
	free(who);
}

static void print_losses(FILE *out, const json_t *summary)
{
	json_t *groups = mm_need(json_object()), *report;
	size_t i;

	json_array_foreach(json_object_get(summary, "processes"), i, report)
		mm_group_add(groups, mm_get_text(report, "ended", ""), report);
	print_group(out, "aborted", json_object_get(groups, "abort"));
	json_object_clear(groups);
	json_object_set(groups, "ranks", json_object_get(summary, "missing_ranks"));
	print_group(out, "no report", groups);
	json_decref(groups);
}

void mm_summary_print(FILE *out, const json_t *summary, size_t max_rows)
{
	const json_t *reports = json_object_get(summary, "processes");
	const json_t *total = json_object_get(summary, "total");
	json_int_t hits = mm_get_number(total, "hits"), misses = mm_get_number(total, "misses");
	size_t count = json_array_size(reports);

	if (count <= max_rows) {
		mm_processes_print(out, reports, true);
		fputc('\n', out);
	}
	if (print_unused(out, reports) < count || hits) {
		mm_line(out, LABEL "%zu", "processes", count);
		mm_line(out, LABEL "%lld (%.1f%%)", "hits", hits,
			hits ? 100 * (double)hits / ((double)hits + (double)misses) : 0);
		mm_line(out, LABEL "%lld", "misses", misses);
		print_counters(out, total, "invalidated");
		print_counters(out, total, "declined");
		print_states(out, reports, "sources", "sources", mm_describe_source);
		print_states(out, reports, "symbols", "owners", mm_describe_symbol);
	}
	print_differences(out, json_object_get(summary, "differences"));
	print_losses(out, summary);
}
