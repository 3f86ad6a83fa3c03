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

struct mm_group *mm_groups(const struct mm_group *whole, enum mm_fact fact)
{
	struct mm_process **sorted = mm_array(whole->count, sizeof(void *));
	MM_LIST(struct mm_group) groups = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < whole->count; i++)
		if (whole->members[i]->facts[fact])
			sorted[kept++] = whole->members[i];
	qsort_r(sorted, kept, sizeof(void *), by_fact, &fact);
	for (size_t i = 0; i < kept; i++) {
		if (!i || sorted[i - 1]->facts[fact] != sorted[i]->facts[fact])
			MM_APPEND(groups, (struct mm_group){ sorted[i]->facts[fact], sorted + i });
		groups.at[groups.count - 1].count++;
	}
	MM_APPEND(groups, (struct mm_group){ NULL });
	return mm_keep(groups.at);
}

static int by_name(const void *left, const void *right)
{
	return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

struct mm_who mm_who(const struct mm_group *group)
{
	struct mm_who who = { .hosts = mm_array(group->count + 1, sizeof(char *)) };

	for (size_t i = 0; i < group->count; i++) {
		const struct mm_process *process = group->members[i];

		if (process->rank >= 0)
			mm_runs_add(&who.ranks, process->rank, process->rank + 1);
		else if (process->pid < INT32_MAX)
			mm_runs_add(&who.pids, process->pid, process->pid + 1);
		who.hosts[i] = process->host;
	}
	mm_runs_finish(&who.ranks);
	mm_runs_finish(&who.pids);
	qsort(who.hosts, group->count, sizeof(char *), by_name);
	for (size_t i = 0; i < group->count; i++)
		if (*who.hosts[i] &&
		    (!who.host_count || who.hosts[i] != who.hosts[who.host_count - 1]))
			who.hosts[who.host_count++] = who.hosts[i];
	who.hosts[who.host_count] = NULL;
	return who;
}

const char *mm_group_name(const struct mm_group *group)
{
	struct mm_who who = mm_who(group);
	const char *name = mm_phrase("%s%s%s", mm_runs_name(&who.ranks, "rank"),
				     who.ranks.count && who.pids.count ? " and " : "",
				     mm_runs_name(&who.pids, "pid"));

	for (size_t i = 0; i < who.host_count && i < MAX_NAMED_HOSTS; i++)
		name = mm_phrase("%s%s%s", name, i ? ", " : " on ", who.hosts[i]);
	if (who.host_count > MAX_NAMED_HOSTS)
		name = mm_phrase("%s and %zu more", name, who.host_count - MAX_NAMED_HOSTS);
	return name;
}
