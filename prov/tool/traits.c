// SPDX-License-Identifier: BSD-2-Clause
#include "traits.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NAMED_RUNS 12
/* A hit rate stands out if it rests on enough lookups and is this far from the median. */
#define MIN_LOOKUPS 20
#define RATE_DISTANCE 0.25

char *mm_describe_source(const json_t *source)
{
	const char *state = json_is_true(json_object_get(source, "running")) ? "on" : "off";
	const char *note = mm_get_text(source, "note", NULL);

	return note ? mm_format("%s (%s)", state, note) : mm_format("%s", state);
}

char *mm_describe_symbol(const json_t *symbol)
{
	return mm_format("%s%s", mm_get_text(symbol, "owner", "unknown"),
			 json_is_true(json_object_get(symbol, "seen")) ? "" : " (calls not seen)");
}

static json_t *new_group(void)
{
	return json_pack("{s:[],s:[]}", "ranks", "pids");
}

void mm_group_add(json_t *groups, const char *key, const json_t *report)
{
	json_t *group = mm_get_or_add(groups, key, new_group);
	json_t *rank = json_object_get(report, "rank");

	if (json_is_integer(rank))
		json_array_append(json_object_get(group, "ranks"), rank);
	else
		json_array_append(json_object_get(group, "pids"), json_object_get(report, "pid"));
}

size_t mm_group_size(const json_t *group)
{
	return json_array_size(json_object_get(group, "ranks")) +
	       json_array_size(json_object_get(group, "pids"));
}

static json_int_t at(const json_t *numbers, size_t i)
{
	return json_integer_value(json_array_get(numbers, i));
}

static void name_numbers(FILE *out, const char *noun, const json_t *numbers)
{
	size_t count = json_array_size(numbers), i = 0;

	if (!count)
		return;
	fprintf(out, "%s%s%s", ftell(out) ? " and " : "", noun, count > 1 ? "s" : "");
	for (int runs = 0; i < count && runs < MAX_NAMED_RUNS; runs++) {
		json_int_t first = at(numbers, i), last = first;

		while (++i < count && at(numbers, i) >= last && at(numbers, i) - last <= 1)
			last = at(numbers, i);
		fprintf(out, "%s %lld", runs ? "," : "", first);
		if (last != first)
			fprintf(out, "-%lld", last);
	}
	if (i < count)
		fprintf(out, " and %zu more", count - i);
}

char *mm_group_name(const json_t *group)
{
	char *text = NULL;
	size_t len;
	FILE *out = mm_need(open_memstream(&text, &len));

	name_numbers(out, "rank", json_object_get(group, "ranks"));
	name_numbers(out, "pid", json_object_get(group, "pids"));
	fclose(out);
	return mm_need(text);
}

/* `traits` maps what is compared to its values, and each value to a group. Frees both strings. */
static void note(json_t *traits, char *what, char *value, const json_t *report)
{
	mm_group_add(mm_get_or_add(traits, what, json_object), value, report);
	free(what);
	free(value);
}

static void note_word(json_t *traits, const char *what, const char *value, const json_t *report)
{
	mm_group_add(mm_get_or_add(traits, what, json_object), value, report);
}

static void note_setup(json_t *traits, const json_t *report)
{
	const char *name;
	json_t *value;

	json_object_foreach(json_object_get(report, "sources"), name, value)
		note(traits, mm_format("source %s", name), mm_describe_source(value), report);
	json_object_foreach(json_object_get(report, "symbols"), name, value)
		note(traits, mm_format("owner of %s", name), mm_describe_symbol(value), report);
	json_object_foreach(json_object_get(report, "declined"), name, value)
		/* Settling is a matter of timing, and comes and goes in healthy ranks. */
		if (strcmp(name, "settling") != 0)
			note(traits, mm_format("declined as %s", name),
			     mm_format("%s", json_integer_value(value) ? "some" : "none"), report);
}

/* Negative if there were too few lookups to tell. */
static double hit_rate(const json_t *report)
{
	double hits = (double)mm_get_number(report, "hits");
	double lookups = hits + (double)mm_get_number(report, "misses");

	return lookups < MIN_LOOKUPS ? -1 : hits / lookups;
}

static int compare_rates(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static void note_hit_rates(json_t *traits, const json_t *reports)
{
	double *rates = mm_need(calloc(json_array_size(reports) + 1, sizeof(*rates))), median;
	size_t count = 0, i;
	json_t *report;

	json_array_foreach(reports, i, report)
		if (hit_rate(report) >= 0)
			rates[count++] = hit_rate(report);
	qsort(rates, count, sizeof(*rates), compare_rates);
	median = rates[count / 2];
	free(rates);
	json_array_foreach(reports, i, report) {
		double rate = hit_rate(report);
		const char *place = rate < median - RATE_DISTANCE   ? "far below"
				    : rate > median + RATE_DISTANCE ? "far above"
								    : "near";

		if (rate >= 0)
			note(traits, mm_format("hit rate"),
			     mm_format("%s the median of %.0f%%", place, 100 * median), report);
	}
}

static void add_minorities(json_t *differences, const char *what, json_t *groups)
{
	const char *value, *usual = NULL;
	json_t *group;
	size_t most = 0;

	json_object_foreach(groups, value, group) {
		if (mm_group_size(group) > most) {
			most = mm_group_size(group);
			usual = value;
		}
	}
	json_object_foreach(groups, value, group) {
		json_t *entry;

		if (value == usual)
			continue;
		entry = json_pack("{s:s,s:s,s:s}", "what", what, "value", value, "usual", usual);
		json_object_update(entry, group);
		json_array_append_new(differences, entry);
	}
}

json_t *mm_differences(const json_t *reports)
{
	json_t *traits = mm_need(json_object()), *differences = mm_need(json_array()), *value;
	const char *what;
	size_t i;

	json_array_foreach(reports, i, value) {
		const char *unused = mm_get_text(value, "unused", NULL);
		const char *ended = mm_get_text(value, "ended", NULL);

		note_word(traits, "memmon", unused ? "not used" : "used", value);
		if (ended)
			note_word(traits, "ended by", ended, value);
		if (!unused)
			note_setup(traits, value);
	}
	note_hit_rates(traits, reports);
	json_object_foreach(traits, what, value)
		add_minorities(differences, what, value);
	json_decref(traits);
	return differences;
}
