// SPDX-License-Identifier: BSD-2-Clause
/* Adds up processes, looks for the ranks that are missing or odd, and gives the verdict. */
#include "summary.h"

/* A hit rate stands out if it rests on enough lookups and is this far below the best. */
#define MIN_LOOKUPS 20
#define RATE_DISTANCE 0.25

static int by_subject(const void *left, const void *right)
{
	const struct mm_tally *a = left, *b = right;

	return strcmp(a->name, b->name) ?: strcmp(a->what, b->what);
}

static int by_amount(const void *left, const void *right)
{
	const struct mm_tally *a = left, *b = right;

	return MM_COMPARE(b->bytes, a->bytes) ?: MM_COMPARE(b->count, a->count) ?: by_subject(a, b);
}

static mm_tallies add_tallies(const struct mm_group *group, enum mm_tally_kind kind)
{
	mm_tallies all = { 0 };
	struct mm_tally *sum;

	for (size_t i = 0; i < group->count; i++)
		MM_FOR_EACH(tally, group->members[i]->tallies[kind])
			MM_APPEND(all, *tally);
	if (!all.at)
		return all;
	qsort(all.at, all.count, sizeof(*sum), by_subject);
	sum = mm_keep(all.at);
	for (const struct mm_tally *tally = sum + 1; tally < all.at + all.count; tally++) {
		if (by_subject(tally, sum)) {
			*++sum = *tally;
		} else {
			mm_add(&sum->count, tally->count);
			mm_add(&sum->bytes, tally->bytes);
		}
	}
	all.count = (size_t)(sum + 1 - all.at);
	qsort(all.at, all.count, sizeof(*sum), by_amount);
	if (kind == MM_OFFENDER)
		all.count = mm_min(all.count, MM_MAX_OFFENDERS);
	return all;
}

static void add_process(struct mm_summary *summary, const struct mm_process *process)
{
	summary->odd |= process->odd;
	summary->by_why[process->why]++;
	summary->by_verdict[mm_meanings[process->why].verdict]++;
	for (size_t i = 0; i < MM_FIGURES; i++) {
		mm_add(&summary->total[i], process->figures[i]);
		if (process->figures[i] > (summary->most[i] ? summary->most[i]->figures[i] : 0))
			summary->most[i] = process;
	}
}

/* A launch is one mpirun or srun. */
static int by_launch(const struct mm_process *a, const struct mm_process *b)
{
	return strcmp(a->facts[MM_FACT_JOB], b->facts[MM_FACT_JOB]) ?: strcmp(a->step, b->step) ?: MM_COMPARE(a->size, b->size);
}

static int by_place(const void *left, const void *right)
{
	const struct mm_process *a = *(void *const *)left, *b = *(void *const *)right;

	return by_launch(a, b) ?: MM_COMPARE(a->rank, b->rank) ?: a->forked - b->forked;
}

/* Each launch is checked apart, so that one mpirun's rank does not stand in for another's. */
static void find_gaps(struct mm_summary *summary, struct mm_process **ranked, size_t count)
{
	qsort(ranked, count, sizeof(void *), by_place);
	for (size_t i = 0; i < count; i++) {
		const struct mm_process *p = ranked[i];
		int64_t previous = i && !by_launch(p, ranked[i - 1]) ? ranked[i - 1]->rank : -1;

		if (p->rank == previous && !p->forked)
			mm_runs_add(&summary->duplicates, p->rank, p->rank + 1);
		if (p->size)
			mm_runs_add(&summary->missing, previous + 1, p->rank);
		if (i + 1 == count || by_launch(p, ranked[i + 1]))
			mm_runs_add(&summary->missing, p->rank + 1, p->size);
	}
	qsort(ranked, count, sizeof(void *), mm_by_rank);
	mm_runs_finish(&summary->missing);
	mm_runs_finish(&summary->duplicates);
}

static void count_ranks(struct mm_summary *summary)
{
	struct mm_process **ranked = summary->all.members;
	const struct mm_process *largest = *ranked;
	size_t count = summary->all.count, run = 0;

	for (; count && (*ranked)->rank < 0; count--)
		ranked++;
	for (size_t i = 0; i < count; i++)
		largest = ranked[i]->size > largest->size ? ranked[i] : largest;
	summary->size = largest->size;
	for (size_t i = 0; i < count; i++) {
		struct mm_process *p = ranked[i];

		if (p->in_any_launch && p->rank < largest->size &&
		    p->facts[MM_FACT_JOB] == largest->facts[MM_FACT_JOB]) {
			p->size = largest->size;
			p->step = largest->step;
		}
		/* Every command of a batch script has rank 0, but no size or step. */
		summary->size_unknown |= !p->size && (p->rank || *p->step || p->in_any_launch);
		/* Without a size, a single report says nothing about the ranks below it. */
		if (summary->all.count > 1)
			mm_runs_add(&summary->missing, i ? ranked[i - 1]->rank + 1 : 0, p->rank);
	}
	find_gaps(summary, ranked, count);
	for (size_t i = 0; i < count; i++) {
		size_t rank = (size_t)ranked[i]->rank;

		while (run < summary->missing.count && summary->missing.at[run].end <= rank)
			run++;
		if (run == summary->missing.count || rank < summary->missing.at[run].start)
			summary->ranks_seen += !i || ranked[i - 1]->rank != ranked[i]->rank;
	}
}

/* Why the evidence is lacking, or NULL. */
static const char *doubt_about(const struct mm_summary *summary, unsigned int flags)
{
	if (summary->by_why[MM_WHY_BAD_SETTING] || (flags & MM_MISSPELT))
		return "a setting is wrong";
	if (summary->missing.count)
		return "nothing is known of the ranks that are missing";
	if (flags & MM_INCOMPLETE)
		return "there are others, which could not be read";
	if (summary->size_unknown)
		return "the job's size is not known, so ranks may be missing";
	if (summary->by_verdict[MM_UNVERIFIED])
		return "a report does not say whether its process was protected";
	/* Without a job around them, these may be helpers, such as fi_info. */
	if (summary->by_why[MM_WHY_NO_DOMAIN] == summary->all.count && !summary->size)
		return "none opened a domain that has a cache";
	return NULL;
}

struct mm_summary mm_summarise(struct mm_process **processes, size_t count, unsigned int flags)
{
	struct mm_summary summary = { { NULL, processes, count }, .live = flags & MM_LIVE };

	if (count)
		qsort(processes, count, sizeof(void *), mm_by_rank);
	for (size_t i = 0; i < count; i++)
		add_process(&summary, processes[i]);
	for (enum mm_tally_kind kind = 0; kind < MM_TALLY_KINDS; kind++)
		summary.tallies[kind] = add_tallies(&summary.all, kind);
	if (count && !summary.live)
		count_ranks(&summary);
	summary.doubt = doubt_about(&summary, flags);
	if (summary.by_verdict[MM_UNPROTECTED])
		summary.verdict = MM_UNPROTECTED;
	else if (summary.doubt)
		summary.verdict = MM_UNVERIFIED;
	else
		summary.verdict = summary.by_verdict[MM_PROTECTED] ? MM_PROTECTED : MM_UNUSED;
	return summary;
}

/* Negative if there were too few lookups to tell. */
static double hit_rate(const struct mm_process *process)
{
	double hits = (double)process->figures[MM_HITS];
	double lookups = hits + (double)process->figures[MM_MISSES];

	return lookups < MIN_LOOKUPS ? -1 : hits / lookups;
}

/* Sets MM_FACT_RATE. */
static void judge_rates(struct mm_summary *summary)
{
	double best = 0, lowest = 1;

	for (size_t i = 0; i < summary->all.count; i++) {
		double rate = hit_rate(summary->all.members[i]);

		best = rate > best ? rate : best;
		lowest = rate >= 0 && rate < lowest ? rate : lowest;
	}
	for (size_t i = 0; i < summary->all.count; i++) {
		struct mm_process *process = summary->all.members[i];
		bool low = hit_rate(process) >= 0 && hit_rate(process) < best - RATE_DISTANCE;

		process->facts[MM_FACT_RATE] =
			mm_phrase("%s to %.0f%%", low ? "down" : "up", 100 * (low ? lowest : best));
		process->odd |= low ? 1U << MM_FACT_RATE : 0;
		summary->odd |= process->odd;
	}
}

void mm_summary_compare(struct mm_summary *summary)
{
	static const char *const subjects[] = { [MM_FACT_OWNERS] = "owners",
						[MM_FACT_RATE] = "hit rate",
						[MM_FACT_WHY] = "memmon",
						[MM_FACT_ABORT] = "ended by" };

	judge_rates(summary);
	for (unsigned int fact = 0; fact < MM_COUNT(subjects); fact++) {
		const char *what = subjects[fact] ?: mm_phrase("source %s", mm_cause_names[fact]);
		const struct mm_group *usual = NULL;
		mm_group_list groups = { 0 };

		if (summary->odd & 1U << fact)
			groups = mm_groups(&summary->all, fact);
		MM_FOR_EACH(group, groups)
			if (!group->odd && (!usual || group->count > usual->count))
				usual = group;
		MM_FOR_EACH(group, groups)
			if (group->odd && usual)
				MM_APPEND(
					summary->differences,
					(struct mm_difference){ fact, what, usual->value, group });
	}
	mm_keep(summary->differences.at);
}
