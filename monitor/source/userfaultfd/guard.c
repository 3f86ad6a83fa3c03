// SPDX-License-Identifier: BSD-2-Clause
#include "guard.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>

#include "base/base.h"
#include "budget.h"
#include "uffd.h"

struct guard {
	struct mm_node node;
	bool whole;
};

alignas(64) struct mm_tree mm_guards;
static alignas(64) struct mm_pool pool = { .record_size = sizeof(struct guard) };

static struct mm_node *first(uintptr_t start, uintptr_t end)
{
	return mm_tree_first(&mm_guards, (struct mm_range){ start, end });
}

static bool is_whole(struct mm_node *node)
{
	return ((struct guard *)node)->whole;
}

static struct mm_node *create(bool whole)
{
	struct guard *guard = mm_pool_get(&pool);

	if (!guard) {
		mm_uffd_note_strays();
		return NULL;
	}
	guard->whole = whole;
	mm_budget_spend();
	return &guard->node;
}

static void drop(struct mm_node *guard)
{
	mm_tree_remove(&mm_guards, guard);
	mm_pool_put(&pool, guard);
}

/* Records each part of the range that has no guard yet. */
static int record(struct mm_range range, bool whole)
{
	while (!mm_range_empty(range)) {
		struct mm_node *next = first(range.start, range.end), *guard;
		struct mm_range taken = { range.end, range.end };

		if (next)
			taken = mm_node_range(next);
		if (range.start < taken.start) {
			guard = create(whole);
			if (!guard)
				return -ENOMEM;
			mm_tree_insert(&mm_guards, guard,
				       (struct mm_range){ range.start, taken.start });
		}
		range.start = taken.end;
	}
	return 0;
}

int mm_guard_add(struct mm_range pages, struct mm_range *wanted, bool whole)
{
	if (first(pages.start, pages.start + 1))
		wanted->start = pages.start;
	if (first(pages.end - 1, pages.end))
		wanted->end = pages.end;
	/* Also where a guard stands: the mapping may have been replaced without an event. */
	return mm_uffd_register(*wanted) ?: record(*wanted, whole);
}

void mm_guard_prune(struct mm_range range, struct mm_tree *live)
{
	for (struct mm_node *guard; (guard = first(range.start, range.end));) {
		struct mm_range guarded = mm_node_range(guard);

		if (!mm_tree_first(live, guarded)) {
			mm_uffd_unregister(guarded);
			drop(guard);
		}
		range.start = guarded.end;
	}
}

/* Takes `hole` out of the record of one guard. */
static bool punch(struct mm_node *guard, struct mm_range hole)
{
	struct mm_range was = mm_node_range(guard);
	struct mm_range head = { was.start, hole.start }, tail = { hole.end, was.end };
	struct mm_node *spare = NULL;

	if (mm_range_empty(head) && mm_range_empty(tail)) {
		drop(guard);
		return true;
	}
	if (!mm_range_empty(head) && !mm_range_empty(tail)) {
		spare = create(is_whole(guard));
		if (!spare)
			return false;
	}
	mm_tree_split(&mm_guards, guard, mm_range_empty(head) ? tail : head, spare, tail);
	return true;
}

static void cut(struct mm_range range, bool mapped, bool needed, struct mm_tree *live)
{
	for (struct mm_node *guard; (guard = first(range.start, range.end));) {
		struct mm_range was = mm_node_range(guard), hole = mm_range_clip(was, range);

		if ((needed || !is_whole(guard)) && punch(guard, hole) && mapped)
			mm_uffd_unregister(hole);
		mm_guard_prune(was, live);
		range.start = was.end;
	}
}

void mm_guard_lift(struct mm_range range, bool needed, struct mm_tree *live)
{
	if (needed || mm_budget_allows_split())
		cut(range, true, needed, live);
}

void mm_guard_forget(struct mm_range range, struct mm_tree *live)
{
	cut(range, false, true, live);
}

void mm_guard_refund(struct mm_range range)
{
	struct mm_node *guard = first(range.start, range.end);

	if (guard && mm_range_contains(range, mm_node_range(guard)))
		mm_budget_refund();
}

void mm_guard_reset(void)
{
	memset(&mm_guards, 0, sizeof(mm_guards));
	pool.free = NULL;
}
