// SPDX-License-Identifier: BSD-2-Clause
/* Sorts processes into groups, and names them. */
#include "summary.h"

#define MAX_NAMED_RUNS 12
#define MAX_NAMED_HOSTS 4

void mm_runs_add(struct mm_runs *runs, int64_t from, int64_t to)
{
	if (from < to)
		MM_APPEND(*runs, (struct mm_range){ (size_t)from, (size_t)to });
}

static int by_start(const void *left, const void *right)
{
	const struct mm_range *a = left, *b = right;

	return MM_COMPARE(a->start, b->start);
}

void mm_runs_finish(struct mm_runs *runs)
{
	struct mm_range *last = runs->at;

	if (!last)
		return;
	mm_keep(last);
	qsort(last, runs->count, sizeof(*last), by_start);
	for (const struct mm_range *run = last + 1; run < runs->at + runs->count; run++)
		if (run->start <= last->end)
			last->end = mm_max(last->end, run->end);
		else
			*++last = *run;
	runs->count = (size_t)(last + 1 - runs->at);
}

const char *mm_runs_name(const struct mm_runs *runs, const char *noun)
{
	const char *name = "";
	size_t more = 0;

	for (size_t i = 0; i < runs->count; i++) {
		struct mm_range run = runs->at[i];
		bool several = runs->count > 1 || mm_range_len(run) > 1;

		if (i >= MAX_NAMED_RUNS) {
			more += mm_range_len(run);
			continue;
		}
		name = i ? mm_phrase("%s, %zu", name, run.start)
			 : mm_phrase("%s%s %zu", noun, several ? "s" : "", run.start);
		if (mm_range_len(run) > 1)
			name = mm_phrase("%s-%zu", name, run.end - 1);
	}
	return more ? mm_phrase("%s and %zu more", name, more) : name;
}

int mm_by_rank(const void *left, const void *right)
{
	const struct mm_process *a = *(void *const *)left, *b = *(void *const *)right;

	return MM_COMPARE(a->rank, b->rank) ?: strcmp(a->host, b->host) ?: MM_COMPARE(a->pid, b->pid);
}

static int by_fact(const void *left, const void *right, void *fact)
{
	const struct mm_process *a = *(void *const *)left, *b = *(void *const *)right;
	enum mm_fact first = *(enum mm_fact *)fact;

	return strverscmp(a->facts[first], b->facts[first]) ?: mm_by_rank(left, right);
}

mm_group_list mm_groups(const struct mm_group *whole, enum mm_fact fact)
{
	struct mm_process **sorted = mm_array(whole->count, sizeof(void *));
	mm_group_list groups = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < whole->count; i++)
		if (whole->members[i]->facts[fact])
			sorted[kept++] = whole->members[i];
	qsort_r(sorted, kept, sizeof(void *), by_fact, &fact);
	for (size_t i = 0; i < kept; i++) {
		if (!i || sorted[i - 1]->facts[fact] != sorted[i]->facts[fact])
			MM_APPEND(groups, (struct mm_group){ sorted[i]->facts[fact], sorted + i, 0,
							     sorted[i]->odd & 1U << fact });
		groups.at[groups.count - 1].count++;
	}
	mm_keep(groups.at);
	return groups;
}

struct mm_runs mm_numbers(const struct mm_group *group, bool pids)
{
	struct mm_runs runs = { 0 };

	for (size_t i = 0; i < group->count; i++) {
		const struct mm_process *process = group->members[i];
		int64_t number = pids ? process->pid : process->rank;

		if (pids == (process->rank < 0) && number < INT32_MAX)
			mm_runs_add(&runs, number, number + 1);
	}
	mm_runs_finish(&runs);
	return runs;
}

const char *mm_group_name(const struct mm_group *group)
{
	struct mm_runs ranks = mm_numbers(group, false), pids = mm_numbers(group, true);
	mm_group_list hosts = mm_groups(group, MM_FACT_HOST);
	const char *name =
		mm_phrase("%s%s%s", mm_runs_name(&ranks, "rank"),
			  ranks.count && pids.count ? " and " : "", mm_runs_name(&pids, "pid"));

	for (size_t i = 0; i < hosts.count && i < MAX_NAMED_HOSTS; i++)
		name = mm_phrase("%s%s%s", name, i ? ", " : " on ", hosts.at[i].value);
	if (hosts.count > MAX_NAMED_HOSTS)
		name = mm_phrase("%s and %zu more", name, hosts.count - MAX_NAMED_HOSTS);
	return name;
}
