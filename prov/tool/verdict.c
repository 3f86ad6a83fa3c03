// SPDX-License-Identifier: BSD-2-Clause
/* Decides whether a summary shows that every rank of a job was protected. */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

/* A larger rank or size is a damaged number, and must not make a list of that length. */
#define MAX_RANKS (1 << 24)

enum { SEEN = 1, MISSING = 2, COUNTED = 4, TWICE = 8, IN_ANY_STEP = 16 };

static bool has_rank(const struct mm_process *process)
{
	return process->rank >= 0 && process->rank < MAX_RANKS;
}

static bool has_size(const struct mm_process *process)
{
	return has_rank(process) && process->size > process->rank && process->size <= MAX_RANKS;
}

static int by_step(const void *left, const void *right)
{
	const struct mm_process *a = left, *b = right;

	return strcmp(a->step, b->step)			    ?:
		       (a->size > b->size) - (a->size < b->size) ?:
								   (a->rank > b->rank) - (a->rank < b->rank);
}

static void mark_missing(unsigned char *marks, json_int_t from, json_int_t to)
{
	for (json_int_t rank = from; rank < to; rank++)
		if (!(marks[rank] & IN_ANY_STEP))
			marks[rank] |= MISSING;
}

/* Each step is checked apart, so that one mpirun's rank does not stand in for another's. */
static void find_gaps(const struct mm_summary *summary, unsigned char *marks)
{
	struct mm_process *sized = mm_need(calloc(summary->count + 1, sizeof(*sized)));
	json_int_t next = 0;
	size_t count = 0;

	for (size_t i = 0; i < summary->count; i++)
		if (has_size(&summary->processes[i]))
			sized[count++] = summary->processes[i];
	qsort(sized, count, sizeof(*sized), by_step);
	for (const struct mm_process *process = sized; process < sized + count; process++) {
		mark_missing(marks, next, process->rank);
		next = process->rank + 1;
		if (process[1].step != process->step || process[1].size != process->size) {
			mark_missing(marks, next, process->size);
			next = 0;
		}
	}
	free(sized);
}

static void mark_seen(const struct mm_process *process, unsigned char *mark)
{
	/* A report of format 1 may have no size and no step. */
	*mark |= SEEN | (process->size == MM_ABSENT ? IN_ANY_STEP : 0);
	if (!process->forked)
		*mark |= *mark & COUNTED ? TWICE : COUNTED;
}

static bool lacks_size(const struct mm_process *process, json_int_t largest)
{
	/* The first release wrote none, so its reports go by that of the others. */
	if (process->size == MM_ABSENT)
		return process->rank >= largest;
	/* Every command of a batch script has rank 0, but no size or step: it is not a job's. */
	return !has_size(process) && (process->rank > 0 || (!process->rank && *process->step));
}

void mm_summary_count_ranks(struct mm_summary *summary)
{
	const struct mm_process *end = summary->processes + summary->count, *process;
	json_int_t limit = 0;
	unsigned char *marks;

	for (process = summary->processes; process < end; process++) {
		if (has_size(process) && process->size > summary->size)
			summary->size = process->size;
		if (has_rank(process) && process->rank >= limit)
			limit = process->rank + 1;
	}
	for (process = summary->processes; process < end; process++)
		summary->size_unknown |= lacks_size(process, summary->size);
	limit = summary->size > limit ? summary->size : limit;
	marks = mm_need(calloc((size_t)limit + 1, 1));
	for (process = summary->processes; process < end; process++)
		if (has_rank(process))
			mark_seen(process, &marks[process->rank]);
	find_gaps(summary, marks);

	summary->missing = mm_need(json_array());
	summary->duplicates = mm_need(json_array());
	for (json_int_t rank = 0; rank < limit; rank++) {
		/* Without a size, a single report says nothing about the ranks below it. */
		if ((marks[rank] & MISSING) || (!marks[rank] && summary->count > 1))
			json_array_append_new(summary->missing, json_integer(rank));
		else
			summary->ranks_seen += marks[rank] & SEEN;
		if (marks[rank] & TWICE)
			json_array_append_new(summary->duplicates, json_integer(rank));
	}
	free(marks);
}

static size_t count_fact(const struct mm_summary *summary, const char *fact, const char *value)
{
	size_t count = 0;

	for (const struct mm_profile *profile = summary->profiles; profile; profile = profile->next)
		if (!strcmp(mm_get_text(profile->facts, fact, ""), value))
			count += profile->count;
	return count;
}

size_t mm_count_protection(const struct mm_summary *summary, const char *protection)
{
	return count_fact(summary, MM_FACT_PROTECTION, protection);
}

enum mm_verdict mm_verdict(const struct mm_summary *summary)
{
	size_t full = mm_count_protection(summary, "full");
	size_t idle = mm_count_protection(summary, "idle");
	size_t safe = full + idle + mm_count_protection(summary, "uncached") +
		      mm_count_protection(summary, "kdreg2");

	if (mm_count_protection(summary, "none") || mm_count_protection(summary, "partial"))
		return MM_UNPROTECTED;
	/* Idle processes without a job around them may be helpers, such as fi_info. */
	if (safe < summary->count || (idle == summary->count && !summary->size) ||
	    summary->unreadable || summary->size_unknown || json_array_size(summary->missing))
		return MM_UNVERIFIED;
	return full ? MM_PROTECTED : MM_UNUSED;
}

const char *mm_verdict_name(enum mm_verdict verdict)
{
	static const char *const names[] = { [MM_PROTECTED] = "protected",
					     [MM_UNUSED] = "unused",
					     [MM_UNVERIFIED] = "unverified",
					     [MM_UNPROTECTED] = "unprotected" };

	return names[verdict];
}

bool mm_summary_has_finding(const struct mm_summary *summary)
{
	return summary->unreadable || count_fact(summary, "memmon", "not used") ||
	       count_fact(summary, "ended by", "abort") || json_array_size(summary->differences) ||
	       json_array_size(summary->missing);
}
