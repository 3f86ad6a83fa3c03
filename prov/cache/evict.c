// SPDX-License-Identifier: BSD-2-Clause
/*
 * Eviction. A hit cannot move its entry in a list, so it sets MM_HIT, for which the entry gets a
 * second chance. An entry that is in use is parked off the list until its last use ends.
 */
#include "cache.h"

/* Returns whether the entry is in use, and so now parked. */
static bool park(struct mm_cache *cache, struct mm_entry *entry)
{
	for (struct mm_handle *handle = &entry->handle; handle; handle = handle->next) {
		uint64_t state = mm_read_once(&handle->state);

		while (state >= MM_USE && !entry->parked)
			entry->parked = atomic_compare_exchange_weak(&handle->state, &state,
								     state | MM_PARKED);
	}
	if (entry->parked)
		TAILQ_REMOVE(&cache->listed, entry, link);
	return entry->parked;
}

static bool take_hits(struct mm_entry *entry)
{
	bool hit = false;

	for (struct mm_handle *handle = &entry->handle; handle; handle = handle->next) {
		if (mm_read_once(&handle->state) & MM_HIT) {
			handle->state &= ~(uint64_t)MM_HIT;
			hit = true;
		}
	}
	return hit;
}

/* Returns false if every entry is in use. */
static bool evict(struct mm_cache *cache, struct mm_entry **doomed)
{
	/* Other threads may hit faster than this goes round. */
	size_t chances = cache->count;

	for (struct mm_entry *entry; (entry = TAILQ_FIRST(&cache->listed));) {
		if (park(cache, entry))
			continue;
		if (!chances || !take_hits(entry)) {
			mm_entry_retire(cache, entry, doomed);
			return true;
		}
		chances--;
		TAILQ_REMOVE(&cache->listed, entry, link);
		TAILQ_INSERT_TAIL(&cache->listed, entry, link);
	}
	return false;
}

/* Retires the entries within the bytes. Returns false if one holds them all instead. */
static bool clear_range(struct mm_cache *cache, struct mm_tree *tree, struct mm_range bytes,
			struct mm_entry **doomed)
{
	for (;;) {
		struct mm_node *above, *below = mm_tree_below(tree, bytes.start, &above);
		struct mm_node *within = below && below->start == bytes.start ? below : above;

		if (below && below->end >= bytes.end)
			return false;
		if (!within || within->end > bytes.end)
			return true;
		mm_entry_retire(cache, MM_CONTAINER(within, struct mm_entry, node), doomed);
	}
}

static bool make_room(struct mm_cache *cache, size_t len, struct mm_entry **doomed)
{
	bool room = true;

	while (room && (cache->count >= cache->max_count || len > cache->max_size - cache->size)) {
		struct mm_cache_stats *stats = &memmon_private_stats()->cache;

		mm_count(len > cache->max_size - cache->size ? &stats->evicted_for_size
							     : &stats->evicted_for_count);
		room = len <= cache->max_size && evict(cache, doomed);
	}
	return room;
}

struct mm_handle *mm_cache_insert(struct mm_cache *cache, const struct mm_pinned *pinned,
				  struct mm_entry **doomed)
{
	/* Another thread has had the same miss. */
	if (!clear_range(cache, &cache->trees[pinned->rights], pinned->bytes, doomed))
		return NULL;
	return mm_entry_add(cache, pinned, !make_room(cache, mm_range_len(pinned->bytes), doomed));
}

size_t mm_cache_trim(struct mm_cache *cache, size_t bytes)
{
	struct mm_entry *doomed = NULL;
	size_t before, trimmed;

	pthread_mutex_lock(&cache->lock);
	/* What other threads are deregistering may be all that is needed. */
	mm_entries_await(cache);
	before = cache->size;
	while (before - cache->size < bytes && evict(cache, &doomed))
		;
	trimmed = before - cache->size;
	pthread_mutex_unlock(&cache->lock);
	mm_entries_deregister(doomed);
	return trimmed;
}
