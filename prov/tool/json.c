// SPDX-License-Identifier: BSD-2-Clause
/* Jansson holds a number in 40 bytes, so the lists that can be long are printed piece by piece. */
#include <errno.h>

#include "summary.h"

#define SUMMARY_FORMAT 1

const char *mm_verdict_name(enum mm_verdict verdict)
{
	static const char *const names[] = { [MM_PROTECTED] = "protected",
					     [MM_UNUSED] = "unused",
					     [MM_UNVERIFIED] = "unverified",
					     [MM_UNPROTECTED] = "unprotected" };

	return names[verdict];
}

json_t *mm_runs_json(const struct mm_runs *runs)
{
	json_t *list = mm_need(json_array());

	for (size_t i = 0; i < runs->count; i++)
		for (size_t number = runs->at[i].start; number < runs->at[i].end; number++)
			json_array_append_new(list, json_integer((json_int_t)number));
	return list;
}

static json_t *count_or_null(int64_t count)
{
	return count == MM_NONE ? json_null() : json_integer(count);
}

static void add_counts(json_t *head, const struct mm_summary *summary)
{
	json_t *invalidated = json_object(), *declined = json_object(), *offenders = json_array();
	const struct mm_process *peak = summary->most[MM_PEAK_PINNED];

	for (size_t i = 0; i < MM_CAUSES; i++)
		json_object_set_new(invalidated, mm_cause_names[i], json_integer(0));
	for (enum mm_reason reason = 0; reason < MM_REASONS; reason++)
		json_object_set_new(declined, mm_reason_name(reason), json_integer(0));
	for (size_t i = 0; i < summary->tally_count; i++) {
		const struct mm_tally *tally = &summary->tallies[i];

		if (tally->kind != MM_OFFENDER)
			json_object_set_new(tally->kind == MM_DECLINED ? declined : invalidated,
					    tally->name, json_integer(tally->count));
		else if (json_array_size(offenders) < MM_MAX_OFFENDERS)
			json_array_append_new(offenders,
					      json_pack("{s:s,s:s?,s:I,s:I}", "reason", tally->name,
							"what", *tally->what ? tally->what : NULL,
							"count", (json_int_t)tally->count, "bytes",
							(json_int_t)tally->bytes));
	}
	json_object_set_new(head, "total",
			    json_pack("{s:I,s:I,s:o,s:o}", "hits",
				      (json_int_t)summary->total[MM_HITS], "misses",
				      (json_int_t)summary->total[MM_MISSES], "invalidated",
				      invalidated, "declined", declined));
	json_object_set_new(head, "offenders", offenders);
	json_object_set_new(head, "peak_pinned",
			    json_integer(peak ? peak->figures[MM_PEAK_PINNED] : 0));
}

static void add_findings(json_t *head, const struct mm_summary *summary)
{
	json_t *differences = json_array(), *slow = json_array();
	struct mm_hints hints = mm_hints(summary);

	for (size_t i = 0; i < summary->difference_count; i++) {
		const struct mm_difference *entry = &summary->differences[i];
		struct mm_who who = mm_who(entry->group);
		json_t *hosts = json_array();

		for (size_t j = 0; j < who.host_count; j++)
			json_array_append_new(hosts, json_string(who.hosts[j]));
		json_array_append_new(differences,
				      json_pack("{s:s,s:o,s:s,s:o,s:o,s:o}", "what", entry->what,
						"value", mm_json_string(entry->group->value),
						"usual", entry->usual, "ranks",
						mm_runs_json(&who.ranks), "pids",
						mm_runs_json(&who.pids), "hosts", hosts));
	}
	for (size_t i = 0; i < hints.count; i++)
		json_array_append_new(slow, json_string(hints.lines[i]));
	json_object_set_new(head, "differences", differences);
	json_object_set_new(head, "slow", slow);
}

/* Takes over `head`, and leaves the object open. `budget` is how many ranks may yet be listed. */
static void print_head(FILE *out, json_t *head, const struct mm_summary *summary, size_t *budget)
{
	const char *comma = "";

	json_object_set_new(head, "verdict", json_string(mm_verdict_name(summary->verdict)));
	add_counts(head, summary);
	add_findings(head, summary);
	if (!summary->live) {
		json_object_set_new(head, "duplicate_ranks", mm_runs_json(&summary->duplicates));
		json_object_set_new(head, "ranks_seen", json_integer(summary->ranks_seen));
		json_object_set_new(head, "size",
				    count_or_null(summary->size && !summary->size_unknown
							  ? summary->size
							  : MM_NONE));
	}
	fputc('{', out);
	json_dumpf(head, out, JSON_COMPACT | JSON_EMBED);
	json_decref(head);
	if (summary->live)
		return;
	fputs(",\"missing_ranks\":[", out);
	for (size_t i = 0; i < summary->missing.count; i++) {
		struct mm_range run = summary->missing.at[i];

		/* The first of a run is always listed, so that a list with gaps is never empty. */
		do {
			fprintf(out, "%s%zu", comma, run.start);
			comma = ",";
		} while (++run.start < run.end && *budget && --*budget);
	}
	fputc(']', out);
}

static void print_process(FILE *out, FILE *spool, const struct mm_process *process, bool live)
{
	static char text[MM_MAX_REPORT];

	if (fflush(spool) ||
	    pread(fileno(spool), text, (size_t)process->len, process->offset) != process->len)
		mm_refuse("cannot use a temporary file: %s", strerror(errno));
	/* All but the closing brace. */
	fwrite(text, 1, (size_t)process->len - 1, out);
	if (live) {
		json_t *more = json_pack("{s:o,s:o}", "regions", count_or_null(process->regions),
					 "region_bytes", count_or_null(process->region_bytes));

		fputc(',', out);
		json_dumpf(more, out, JSON_COMPACT | JSON_EMBED);
		json_decref(more);
	}
	fputc('}', out);
}

void mm_summary_print_json(FILE *out, const struct mm_summary *summary, json_t *extra, FILE *spool,
			   const struct mm_summary *jobs, size_t job_count)
{
	json_t *head = mm_need(json_pack("{s:i}", "memmon_summary", SUMMARY_FORMAT));
	size_t budget = MM_MAX_RANKS;

	json_object_update(head, extra);
	json_decref(extra);
	print_head(out, head, summary, &budget);
	for (size_t i = 0; i < job_count; i++) {
		fputs(i ? "," : ",\"jobs\":[", out);
		print_head(out, json_pack("{s:s}", "job", jobs[i].all.value), &jobs[i], &budget);
		fputs(i + 1 < job_count ? "}" : "}]", out);
	}
	fputs(",\"processes\":[", out);
	for (size_t i = 0; i < summary->all.count; i++) {
		fputs(i ? "," : "", out);
		print_process(out, spool, summary->all.members[i], summary->live);
	}
	fputs("]}\n", out);
}
