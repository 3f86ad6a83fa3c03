// SPDX-License-Identifier: BSD-2-Clause
/* Jansson holds a number in 40 bytes, so the lists that can be long are printed piece by piece. */
#include "summary.h"

#define SUMMARY_FORMAT 1

static json_t *numbers(struct mm_runs runs)
{
	json_t *list = mm_need(json_array());

	MM_FOR_EACH(run, runs)
		for (size_t number = run->start; number < run->end; number++)
			json_array_append_new(list, json_integer((json_int_t)number));
	return list;
}

static json_t *number(int64_t count)
{
	return count == MM_NONE ? json_null() : json_integer(count);
}

static json_t *total(const struct mm_summary *summary)
{
	json_t *counts[] = { [MM_INVALIDATED] = json_object(), [MM_DECLINED] = json_object() };

	for (size_t i = 0; i < MM_CAUSES; i++)
		json_object_set_new(counts[MM_INVALIDATED], mm_cause_names[i], number(0));
	for (enum mm_reason reason = 0; reason < MM_REASONS; reason++)
		json_object_set_new(counts[MM_DECLINED], mm_reason_name(reason), number(0));
	for (size_t kind = 0; kind < MM_COUNT(counts); kind++)
		MM_FOR_EACH(tally, summary->tallies[kind])
			json_object_set_new(counts[kind], tally->name, number(tally->count));
	return json_pack("{s:o,s:o,s:o,s:o}", "hits", number(summary->total[MM_HITS]), "misses",
			 number(summary->total[MM_MISSES]), "invalidated", counts[MM_INVALIDATED],
			 "declined", counts[MM_DECLINED]);
}

static json_t *offenders(const struct mm_summary *summary)
{
	json_t *list = json_array();

	MM_FOR_EACH(tally, summary->tallies[MM_OFFENDER])
		json_array_append_new(list, json_pack("{s:s,s:s?,s:o,s:o}", "reason", tally->name,
						      "what", *tally->what ? tally->what : NULL,
						      "count", number(tally->count), "bytes",
						      number(tally->bytes)));
	return list;
}

static json_t *differences(const struct mm_summary *summary)
{
	json_t *list = json_array();

	MM_FOR_EACH(entry, summary->differences) {
		mm_group_list groups = mm_groups(entry->group, MM_FACT_HOST);
		json_t *hosts = json_array();

		MM_FOR_EACH(host, groups)
			json_array_append_new(hosts, json_string(host->value));
		json_array_append_new(
			list, json_pack("{s:s,s:o,s:o,s:o,s:o,s:o}", "what", entry->what, "value",
					mm_json_string(entry->group->value), "usual",
					mm_json_string(entry->usual), "ranks",
					numbers(mm_numbers(entry->group, false)), "pids",
					numbers(mm_numbers(entry->group, true)), "hosts", hosts));
	}
	return list;
}

/* Prints a member after an earlier one, and takes over `value`. */
static void put(FILE *out, const char *key, json_t *value)
{
	fprintf(out, ",\"%s\":", key);
	json_dumpf(mm_need(value), out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

/* Leaves the object open. `budget` is how many ranks may yet be listed. */
static void print_head(FILE *out, const struct mm_summary *summary, size_t *budget)
{
	const struct mm_process *peak = summary->most[MM_PEAK_PINNED];
	json_t *slow = json_array();
	const char *comma = "";

	fprintf(out, "\"verdict\":\"%s\"", mm_verdicts[summary->verdict].name);
	put(out, "total", total(summary));
	put(out, "offenders", offenders(summary));
	put(out, "peak_pinned", number(peak ? peak->figures[MM_PEAK_PINNED] : 0));
	put(out, "differences", differences(summary));
	for (const char **hint = mm_hints(summary); *hint; hint++)
		json_array_append_new(slow, json_string(*hint));
	put(out, "slow", slow);
	if (summary->live)
		return;
	put(out, "duplicate_ranks", numbers(summary->duplicates));
	put(out, "ranks_seen", number(summary->ranks_seen));
	put(out, "size", number(summary->size && !summary->size_unknown ? summary->size : MM_NONE));
	fputs(",\"missing_ranks\":[", out);
	MM_FOR_EACH(run, summary->missing) {
		size_t rank = run->start;

		/* The first of a run is always listed, so that a list with gaps is never empty. */
		do {
			fprintf(out, "%s%zu", comma, rank);
			comma = ",";
		} while (++rank < run->end && *budget && --*budget);
	}
	fputc(']', out);
}

static void print_process(FILE *out, FILE *spool, const struct mm_process *process, bool live)
{
	static char text[MM_MAX_REPORT];

	if (fflush(spool) ||
	    pread(fileno(spool), text, (size_t)process->len, process->offset) != process->len)
		mm_refuse("cannot use a temporary file: %m");
	/* All but the closing brace. */
	fwrite(text, 1, (size_t)process->len - 1, out);
	if (live) {
		put(out, "regions", number(process->regions));
		put(out, "region_bytes", number(process->region_bytes));
	}
	fputc('}', out);
}

void mm_summary_print_json(FILE *out, const struct mm_summary *summary,
			   const struct mm_processes *list, json_t *trace,
			   const struct mm_summary *jobs, size_t job_count)
{
	size_t budget = MM_MAX_RANKS;

	fprintf(out, "{\"memmon_summary\":%d,", SUMMARY_FORMAT);
	print_head(out, summary, &budget);
	if (summary->live)
		put(out, "without_memmon", numbers(list->without));
	if (trace)
		put(out, "trace", trace);
	for (size_t i = 0; i < job_count; i++) {
		fputs(i ? ",{" : ",\"jobs\":[{", out);
		print_head(out, &jobs[i], &budget);
		put(out, "job", json_string(jobs[i].all.value));
		fputs(i + 1 < job_count ? "}" : "}]", out);
	}
	fputs(",\"processes\":[", out);
	for (size_t i = 0; i < summary->all.count; i++) {
		fputs(i ? "," : "", out);
		print_process(out, list->spool, summary->all.members[i], summary->live);
	}
	fputs("]}\n", out);
}
