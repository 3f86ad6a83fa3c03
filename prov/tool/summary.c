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
	summary->by_why[process->why]++;
	summary->by_verdict[mm_meanings[process->why].verdict]++;
	for (size_t i = 0; i < MM_FIGURES; i++) {
		mm_add(&summary->total[i], process->figures[i]);
		if (process->figures[i] > (summary->most[i] ? summary->most[i]->figures[i] : 0))
			summary->most[i] = process;
	}
}

/* A rank's place in one mpirun or srun. */
struct place {
	const char *job, *step;
	int64_t size, rank;
	bool forked;
};

static int by_launch(const struct place *a, const struct place *b)
{
	return strcmp(a->job, b->job) ?: strcmp(a->step, b->step) ?: MM_COMPARE(a->size, b->size);
}

static int by_place(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return by_launch(a, b) ?: MM_COMPARE(a->rank, b->rank) ?: a->forked - b->forked;
}

/* Each launch is checked apart, so that one mpirun's rank does not stand in for another's. */
static void find_gaps(struct mm_summary *summary, struct place *places, size_t count)
{
	qsort(places, count, sizeof(*places), by_place);
	for (const struct place *place = places; place < places + count; place++) {
		int64_t previous =
			place > places && !by_launch(place, place - 1) ? place[-1].rank : -1;

		if (place->rank == previous && !place->forked)
			mm_runs_add(&summary->duplicates, place->rank, place->rank + 1);
		if (place->size)
			mm_runs_add(&summary->missing, previous + 1, place->rank);
		if (place + 1 == places + count || by_launch(place, place + 1))
			mm_runs_add(&summary->missing, place->rank + 1, place->size);
	}
}

static struct place place_of(const struct mm_process *process)
{
	return (struct place){ process->facts[MM_FACT_JOB], process->step,
			       process->size > process->rank ? process->size : 0, process->rank,
			       process->forked };
}

static void count_ranks(struct mm_summary *summary)
{
	struct place *places = mm_array(summary->all.count, sizeof(*places)), largest = { 0 };
	struct mm_process **ranked = summary->all.members;
	size_t count = summary->all.count, run = 0;

	for (; count && (*ranked)->rank < 0; count--)
		ranked++;
	for (size_t i = 0; i < count; i++)
		if (place_of(ranked[i]).size > largest.size)
			largest = place_of(ranked[i]);
	summary->size = largest.size;
	for (size_t i = 0; i < count; i++) {
		int64_t rank = ranked[i]->rank;

		places[i] = ranked[i]->in_any_launch && rank < largest.size ? largest
									    : place_of(ranked[i]);
		places[i].rank = rank;
		/* Every command of a batch script has rank 0, but no size or step. */
		summary->size_unknown |=
			!places[i].size && (rank || *places[i].step || ranked[i]->in_any_launch);
		/* Without a size, a single report says nothing about the ranks below it. */
		if (summary->all.count > 1)
			mm_runs_add(&summary->missing, i ? ranked[i - 1]->rank + 1 : 0, rank);
	}
	find_gaps(summary, places, count);
	mm_runs_finish(&summary->missing);
	mm_runs_finish(&summary->duplicates);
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
	if (!summary.live)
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

/* Sets MM_FACT_RATE, and returns the rate that it is measured by. */
static double judge_rates(const struct mm_group *all)
{
	double best = 0, lowest = 1;

	for (size_t i = 0; i < all->count; i++) {
		double rate = hit_rate(all->members[i]);

		best = rate > best ? rate : best;
		lowest = rate >= 0 && rate < lowest ? rate : lowest;
	}
	for (size_t i = 0; i < all->count; i++) {
		struct mm_process *process = all->members[i];

		if (hit_rate(process) >= best - RATE_DISTANCE || hit_rate(process) < 0) {
			process->sound |= 1U << MM_FACT_RATE;
			continue;
		}
		process->odd |= 1U << MM_FACT_RATE;
		process->facts[MM_FACT_RATE] = mm_phrase("down to %.0f%%", 100 * lowest);
	}
	return best;
}

void mm_summary_compare(struct mm_summary *summary)
{
	double best = judge_rates(&summary->all);
	const struct mm_difference kinds[] = {
		[MM_FACT_OWNERS] = { MM_FACT_OWNERS, "owners", "all calls seen" },
		[MM_FACT_RATE] = { MM_FACT_RATE, "hit rate",
				   mm_phrase("up to %.0f%%", 100 * best) },
		[MM_FACT_WHY] = { MM_FACT_WHY, "memmon", "used" },
		[MM_FACT_ABORT] = { MM_FACT_ABORT, "ended by", "exit" },
	};
	unsigned int odd = 0, sound = 0;

	for (size_t i = 0; i < summary->all.count; i++) {
		odd |= summary->all.members[i]->odd;
		sound |= summary->all.members[i]->sound;
	}
	for (unsigned int fact = 0; fact < MM_COUNT(kinds); fact++) {
		struct mm_difference entry = kinds[fact];

		if (!(odd & sound & 1U << fact))
			continue;
		if (fact < MM_SOURCES)
			entry = (struct mm_difference){
				fact, mm_phrase("source %s", mm_cause_names[fact]), "on"
			};
		for (entry.group = mm_groups(&summary->all, fact); entry.group->value;
		     entry.group++)
			if (entry.group->members[0]->odd & 1U << fact)
				MM_APPEND(summary->differences, entry);
	}
	mm_keep(summary->differences.at);
}
