// SPDX-License-Identifier: BSD-2-Clause
/* The VMA cache: an interval tree of disjoint entries, which hooks keep current. */
#include "vma.h"

/* Entries of mappings that are long gone pile up. Past this many more, the cache starts anew. */
#define MAX_GROWTH 2048

struct entry {
	struct mm_node node; /* what is left of `mapping.range` */
	struct mm_mapping mapping;
};

enum state { EMPTY, FILLING, CURRENT };

static alignas(64) struct mm_tree entries;
static _Atomic enum state state;
/* Odd while a hook replaces entries, which takes several changes of the tree. */
static _Atomic unsigned long sequence;

/* The VMA lock protects the tree and the fields below. No lock is taken under it. */
static alignas(64) struct {
	struct mm_mutex lock;
	size_t count, limit;
	struct mm_range changed; /* holds all that hooks have noted during FILLING */
} cache;

static struct mm_pool pool = { .record_size = sizeof(struct entry) };

static struct entry *create(const struct mm_mapping *mapping)
{
	struct entry *entry = cache.count < cache.limit ? mm_pool_get(&pool) : NULL;

	if (!entry) {
		state = EMPTY;
		return NULL;
	}
	entry->mapping = *mapping;
	cache.count++;
	return entry;
}

static void cut(struct mm_range hole)
{
	for (struct mm_node *node; (node = mm_tree_first(&entries, hole));) {
		struct mm_range was = mm_node_range(node);
		struct mm_range head = { was.start, hole.start }, tail = { hole.end, was.end };
		struct entry *spare = NULL;

		if (mm_range_empty(head) && mm_range_empty(tail)) {
			mm_tree_remove(&entries, node);
			mm_pool_put(&pool, node);
			cache.count--;
			continue;
		}
		if (!mm_range_empty(head) && !mm_range_empty(tail)) {
			spare = create(&((struct entry *)node)->mapping);
			if (!spare)
				return;
		}
		mm_tree_split(&entries, node, mm_range_empty(head) ? tail : head,
			      spare ? &spare->node : NULL, tail);
	}
}

static void replace(const struct mm_mapping *mapping)
{
	struct entry *entry;

	cut(mapping->range);
	if (mapping->kind & MM_PRIVATE)
		return;
	entry = create(mapping);
	if (entry)
		mm_tree_insert(&entries, &entry->node, mapping->range);
}

bool mm_vma_cache_overlaps(struct mm_range range)
{
	unsigned long before = sequence;

	return (before & 1) || state != CURRENT || mm_tree_may_overlap(&entries, range) ||
	       sequence != before;
}

void mm_vma_cache_note(const struct mm_mapping *mapping)
{
	if (state == EMPTY ||
	    ((mapping->kind & MM_PRIVATE) && !mm_vma_cache_overlaps(mapping->range)))
		return;
	if (!mm_mutex_timedlock(&cache.lock, MM_VMA_LOCK)) {
		state = EMPTY;
		return;
	}
	sequence++;
	replace(mapping);
	sequence++;
	cache.changed.start = mm_min(cache.changed.start, mapping->range.start);
	cache.changed.end = mm_max(cache.changed.end, mapping->range.end);
	mm_mutex_unlock(&cache.lock, MM_VMA_LOCK);
}

static bool add_line(const struct mm_mapping *line, void *unused)
{
	struct mm_mapping mapping = *line;

	if (mapping.kind & MM_PRIVATE)
		return true;
	mm_mutex_lock(&cache.lock, MM_VMA_LOCK);
	/* Another thread may have mapped something else here since the kernel wrote this line. */
	if (mm_range_overlaps(cache.changed, mapping.range))
		mapping.kind = 0;
	replace(&mapping);
	cache.limit = 2 * cache.count + MAX_GROWTH;
	mm_mutex_unlock(&cache.lock, MM_VMA_LOCK);
	return true;
}

bool mm_vma_cache_fill(bool anew)
{
	enum state expected = FILLING;

	if (state == CURRENT && !anew)
		return true;
	mm_mutex_lock(&cache.lock, MM_VMA_LOCK);
	state = FILLING;
	sequence += 2;
	cut(MM_EVERYTHING);
	cache.limit = MAX_GROWTH;
	cache.changed = (struct mm_range){ UINTPTR_MAX, 0 };
	mm_mutex_unlock(&cache.lock, MM_VMA_LOCK);
	if (mm_vma_scan(add_line, NULL))
		state = EMPTY;
	return atomic_compare_exchange_strong(&state, &expected, CURRENT);
}

bool mm_vma_cache_first(struct mm_range range, struct mm_mapping *mapping)
{
	struct entry *entry;
	bool current;

	if (!mm_vma_cache_overlaps(range))
		return false;
	mm_mutex_lock(&cache.lock, MM_VMA_LOCK);
	current = state == CURRENT;
	entry = (struct entry *)mm_tree_first(&entries, range);
	if (!current) {
		*mapping = (struct mm_mapping){ .range = range };
	} else if (entry) {
		*mapping = entry->mapping;
		mapping->range = mm_node_range(&entry->node);
		mapping->offset += mapping->range.start - entry->mapping.range.start;
	}
	mm_mutex_unlock(&cache.lock, MM_VMA_LOCK);
	return entry || !current;
}

bool mm_vma_cache_peek(struct mm_range range, struct mm_mapping *mapping)
{
	struct entry *entry;
	bool found;

	if (state != CURRENT || !mm_mutex_timedlock(&cache.lock, MM_VMA_LOCK))
		return false;
	entry = (struct entry *)mm_tree_first(&entries, range);
	found = state == CURRENT && entry && mm_range_contains(mm_node_range(&entry->node), range);
	if (found)
		*mapping = entry->mapping;
	mm_mutex_unlock(&cache.lock, MM_VMA_LOCK);
	return found;
}

void mm_vma_cache_discard(void)
{
	state = EMPTY;
}

void mm_vma_cache_reset(void)
{
	state = EMPTY;
	sequence = 0;
	memset(&entries, 0, sizeof(entries));
	memset(&cache, 0, sizeof(cache));
	pool.free = NULL;
}
