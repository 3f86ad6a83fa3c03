// SPDX-License-Identifier: BSD-2-Clause
/* Tracks what is registered with userfaultfd, so that it can be unregistered again. */
#include <errno.h>

#include "uffd.h"

struct registered {
	struct mm_node node;
	bool whole;
};

alignas(64) struct mm_tree mm_uffd_ranges;
static alignas(64) struct mm_pool pool = { .record_size = sizeof(struct registered) };
static _Atomic size_t count;

static struct mm_node *first(uintptr_t start, uintptr_t end)
{
	return mm_tree_first(&mm_uffd_ranges, (struct mm_range){ start, end });
}

static bool is_whole(struct mm_node *node)
{
	return ((struct registered *)node)->whole;
}

static struct mm_node *create(bool whole)
{
	struct registered *range = mm_pool_get(&pool);

	if (!range) {
		mm_uffd_note_untracked();
		return NULL;
	}
	range->whole = whole;
	count++;
	mm_budget_spend();
	return &range->node;
}

static void drop(struct mm_node *node)
{
	mm_tree_remove(&mm_uffd_ranges, node);
	mm_pool_put(&pool, node);
	count--;
}

/* Records each part of the range that is not in the tree yet. */
static int record(struct mm_range range, bool whole)
{
	while (!mm_range_empty(range)) {
		struct mm_node *next = first(range.start, range.end), *node;
		struct mm_range taken = { range.end, range.end };

		if (next)
			taken = mm_node_range(next);
		if (range.start < taken.start) {
			node = create(whole);
			if (!node)
				return -ENOMEM;
			mm_tree_insert(&mm_uffd_ranges, node,
				       (struct mm_range){ range.start, taken.start });
		}
		range.start = taken.end;
	}
	return 0;
}

int mm_uffd_ranges_add(struct mm_range pages, struct mm_range *wanted, bool whole)
{
	if (first(pages.start, pages.start + 1))
		wanted->start = pages.start;
	if (first(pages.end - 1, pages.end))
		wanted->end = pages.end;
	/* Known ranges are registered again: a mapping can be replaced without an event. */
	return mm_uffd_register(*wanted) ?: record(*wanted, whole);
}

void mm_uffd_ranges_prune(struct mm_range area, size_t max_size)
{
	for (struct mm_node *node; (node = first(area.start, area.end));) {
		struct mm_range range = mm_node_range(node);

		if (mm_range_len(range) <= max_size && !mm_tree_first(&mm_table.live, range)) {
			mm_uffd_unregister(range);
			drop(node);
		}
		area.start = range.end;
	}
}

/* Takes `hole` out of one range's record. */
static bool punch(struct mm_node *node, struct mm_range hole)
{
	struct mm_range was = mm_node_range(node);
	struct mm_range head = { was.start, hole.start }, tail = { hole.end, was.end };
	struct mm_node *spare = NULL;

	if (mm_range_empty(head) && mm_range_empty(tail)) {
		drop(node);
		return true;
	}
	if (!mm_range_empty(head) && !mm_range_empty(tail)) {
		spare = create(is_whole(node));
		if (!spare)
			return false;
	}
	mm_tree_split(&mm_uffd_ranges, node, mm_range_empty(head) ? tail : head, spare, tail);
	return true;
}

/*
 * UFFDIO_UNREGISTER walks every page table entry. So of what is left beside the hole, only small
 * ranges go now, and large ones when their stale watch is freed.
 */
static void cut(struct mm_range area, enum mm_timing timing)
{
	for (struct mm_node *node; (node = first(area.start, area.end));) {
		struct mm_range was = mm_node_range(node), hole = mm_range_clip(was, area);

		if (timing == MM_WILL_UNMAP && mm_range_contains(area, was))
			mm_budget_refund();
		if ((timing != MM_WILL_DISCARD || !is_whole(node)) && punch(node, hole) &&
		    timing != MM_UNMAPPED_ALREADY)
			mm_uffd_unregister(hole);
		mm_uffd_ranges_prune(was, MM_UFFD_CHEAP_SIZE);
		area.start = was.end;
	}
}

void mm_uffd_ranges_release(struct mm_range pages, enum mm_timing timing)
{
	if (timing == MM_REPORTED && mm_range_contains(pages, MM_EVERYTHING))
		mm_uffd_ranges_prune(pages, SIZE_MAX);
	else if (timing == MM_WILL_DISCARD ? mm_budget_allows_split()
					   : timing != MM_REPORTED && timing != MM_DISCARDING)
		cut(pages, timing);
}

size_t mm_uffd_ranges_count(void)
{
	return count;
}

void mm_uffd_ranges_reset(void)
{
	memset(&mm_uffd_ranges, 0, sizeof(mm_uffd_ranges));
	pool.free = NULL;
	count = 0;
}
