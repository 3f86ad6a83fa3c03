// SPDX-License-Identifier: BSD-2-Clause
#include "summary.h"

#include <stdlib.h>
#include <string.h>

#include "traits.h"

#define SUMMARY_FORMAT 1

static int compare_numbers(const json_t *a, const json_t *b, const char *key)
{
	json_int_t x = mm_get_number(a, key), y = mm_get_number(b, key);

	return (x > y) - (x < y);
}

static int compare(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

	return compare_numbers(a, b, "rank")
		       ?: strcmp(mm_get_text(a, "host", ""), mm_get_text(b, "host", ""))
		       ?: compare_numbers(a, b, "pid");
}

static json_t *sort(json_t *reports)
{
	size_t count = json_array_size(reports);
	void **order = mm_need(calloc(count + 1, sizeof(*order)));
	json_t *sorted = mm_need(json_array());

	for (size_t i = 0; i < count; i++)
		order[i] = json_array_get(reports, i);
	qsort(order, count, sizeof(*order), compare);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, order[i]);
	free(order);
	json_decref(reports);
	return sorted;
}

static void add_counters(json_t *total, const json_t *report, const char *group)
{
	json_t *sums = mm_get_or_add(total, group, json_object), *value;
	const char *name;

	json_object_foreach(json_object_get(report, group), name, value)
		mm_add_number(sums, name, json_integer_value(value));
}

json_t *mm_summary(json_t *reports)
{
	json_t *total = mm_need(json_pack("{s:i,s:i,s:{},s:{}}", "hits", 0, "misses", 0,
					  "invalidated", "declined"));
	json_t *report;
	size_t i;

	reports = sort(reports);
	json_array_foreach(reports, i, report) {
		mm_add_number(total, "hits", mm_get_number(report, "hits"));
		mm_add_number(total, "misses", mm_get_number(report, "misses"));
		add_counters(total, report, "invalidated");
		add_counters(total, report, "declined");
	}
	return mm_need(json_pack("{s:i,s:o,s:o,s:o}", "memmon_summary", SUMMARY_FORMAT, "total",
				 total, "differences", mm_differences(reports), "processes",
				 reports));
}

bool mm_summary_has_finding(const json_t *summary)
{
	json_t *report;
	size_t i;

	json_array_foreach(json_object_get(summary, "processes"), i, report)
		if (mm_get_text(report, "unused", NULL) ||
		    !strcmp(mm_get_text(report, "ended", ""), "abort"))
			return true;
	return json_array_size(json_object_get(summary, "differences")) ||
	       json_array_size(json_object_get(summary, "missing_ranks"));
}
