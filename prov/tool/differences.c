// SPDX-License-Identifier: BSD-2-Clause
/* Groups processes by their facts, and finds the groups that differ from the most. */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

#define MAX_NAMED_RUNS 12
#define MAX_NAMED_HOSTS 4
/* A hit rate stands out if it rests on enough lookups and is this far below the usual one. */
#define MIN_LOOKUPS 20
#define RATE_DISTANCE 0.25

/* "hosts" is an object until finish_group(), so that each host is in it once. */
static json_t *new_group(void)
{
	return mm_need(json_pack("{s:[],s:[],s:{}}", "ranks", "pids", "hosts"));
}

static void add_to_group(json_t *group, const struct mm_process *process)
{
	bool ranked = process->rank >= 0;

	json_array_append_new(json_object_get(group, ranked ? "ranks" : "pids"),
			      json_integer(ranked ? process->rank : process->pid));
	if (*process->host)
		json_object_set_new(json_object_get(group, "hosts"), process->host, json_null());
}

static void finish_group(json_t *group)
{
	json_t *hosts = mm_need(json_array()), *value;
	const char *host;

	json_object_foreach(json_object_get(group, "hosts"), host, value)
		json_array_append_new(hosts, json_string(host));
	json_object_set_new(group, "hosts", hosts);
}

json_t *mm_groups(const struct mm_summary *summary, const char *fact, const char *except)
{
	json_t *groups = mm_need(json_object()), *group;
	const char *value;

	for (struct mm_profile *profile = summary->profiles; profile; profile = profile->next) {
		value = mm_get_text(profile->facts, fact, NULL);
		profile->group = value && !(except && !strcmp(value, except))
					 ? mm_get_or_add(groups, value, new_group)
					 : NULL;
	}
	for (size_t i = 0; i < summary->count; i++)
		if (summary->processes[i].profile->group)
			add_to_group(summary->processes[i].profile->group, &summary->processes[i]);
	json_object_foreach(groups, value, group)
		finish_group(group);
	return groups;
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

static void name_hosts(FILE *out, const json_t *hosts)
{
	size_t count = json_array_size(hosts);

	for (size_t i = 0; i < count && i < MAX_NAMED_HOSTS; i++)
		fprintf(out, "%s%s", i ? ", " : " on ",
			json_string_value(json_array_get(hosts, i)));
	if (count > MAX_NAMED_HOSTS)
		fprintf(out, " and %zu more", count - MAX_NAMED_HOSTS);
}

char *mm_group_name(const json_t *group)
{
	char *text = NULL;
	size_t len;
	FILE *out = mm_need(open_memstream(&text, &len));

	name_numbers(out, "rank", json_object_get(group, "ranks"));
	name_numbers(out, "pid", json_object_get(group, "pids"));
	name_hosts(out, json_object_get(group, "hosts"));
	fclose(out);
	return mm_need(text);
}

json_t *mm_tally_facts(const struct mm_summary *summary)
{
	json_t *tally = mm_need(json_object()), *value;
	const char *fact;

	for (const struct mm_profile *profile = summary->profiles; profile; profile = profile->next)
		json_object_foreach(profile->facts, fact, value)
			mm_add_number(mm_get_or_add(tally, fact, json_object),
				      json_string_value(value), (json_int_t)profile->count);
	return tally;
}

static void add_difference(json_t *differences, const char *what, const char *value,
			   const char *usual, json_t *group)
{
	json_t *entry = json_pack("{s:s,s:s,s:s}", "what", what, "value", value, "usual", usual);

	json_object_update(entry, group);
	json_array_append_new(differences, entry);
}

/* The most common value. In a tie the healthy one wins, so that the sick ranks are named. */
static const char *usual_value(json_t *counts)
{
	const char *value, *usual = NULL;
	json_int_t best = -1;
	json_t *count;

	json_object_foreach(counts, value, count) {
		json_int_t score = 2 * json_integer_value(count) +
				   mm_list_has("used,on,none,exit,memmon", ",", value);

		if (score > best) {
			best = score;
			usual = value;
		}
	}
	return usual;
}

static void compare_fact(json_t *differences, const struct mm_summary *summary, const char *fact,
			 json_t *counts)
{
	const char *usual = usual_value(counts), *value;
	json_t *groups = mm_groups(summary, fact, usual), *group;

	json_object_foreach(groups, value, group)
		add_difference(differences, fact, value, usual, group);
	json_decref(groups);
}

/* Returns a negative rate if there were too few lookups to tell. */
static double hit_rate(const struct mm_process *process)
{
	double lookups = (double)process->hits + (double)process->misses;

	return lookups < MIN_LOOKUPS ? -1 : (double)process->hits / lookups;
}

static int compare_rates(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* The rate to compare with: the median, or the best if the median is itself far below that. */
static double usual_rate(const struct mm_summary *summary, const char **name)
{
	double *rates = mm_need(calloc(summary->count + 1, sizeof(*rates))), median, best;
	size_t count = 0;

	for (size_t i = 0; i < summary->count; i++)
		if (hit_rate(&summary->processes[i]) >= 0)
			rates[count++] = hit_rate(&summary->processes[i]);
	qsort(rates, count, sizeof(*rates), compare_rates);
	median = rates[count ? (count - 1) / 2 : 0];
	best = rates[count ? count - 1 : 0];
	free(rates);
	*name = best - median > RATE_DISTANCE ? "best" : "median";
	return best - median > RATE_DISTANCE ? best : median;
}

static void compare_hit_rates(json_t *differences, const struct mm_summary *summary)
{
	const char *name;
	double usual = usual_rate(summary, &name), lowest = 1;
	json_t *group = new_group();

	for (size_t i = 0; i < summary->count; i++) {
		double rate = hit_rate(&summary->processes[i]);

		if (rate < 0 || rate >= usual - RATE_DISTANCE)
			continue;
		add_to_group(group, &summary->processes[i]);
		lowest = rate < lowest ? rate : lowest;
	}
	if (lowest < 1) {
		char *value = mm_format("far below the %s of %.0f%%, down to %.0f%%", name,
					100 * usual, 100 * lowest);
		char *others = mm_format("near the %s of %.0f%%", name, 100 * usual);

		finish_group(group);
		add_difference(differences, "hit rate", value, others, group);
		free(value);
		free(others);
	}
	json_decref(group);
}

json_t *mm_differences(const struct mm_summary *summary)
{
	json_t *tally = mm_tally_facts(summary), *differences = mm_need(json_array()), *counts;
	const char *fact;

	json_object_foreach(tally, fact, counts)
		if (*fact != '.' && json_object_size(counts) > 1)
			compare_fact(differences, summary, fact, counts);
	compare_hit_rates(differences, summary);
	json_decref(tally);
	return differences;
}
