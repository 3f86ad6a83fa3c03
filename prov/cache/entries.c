// SPDX-License-Identifier: BSD-2-Clause
/*
 * The life of an entry and of its handles:
 *
 *   free --miss--> in the trees --stale, evicted--> retired --last use--> dying --> free
 */
#include <errno.h>
#include <stdlib.h>

#include "cache.h"
#include "import/import.h"

#define SLAB_ENTRIES 32
#define MAX_BUCKETS (1UL << 20)
#define BOUNDED_WAIT (1000 * MM_MILLISECOND)

struct mm_slab {
	struct mm_entry entries[SLAB_ENTRIES];
	struct mm_slab *next;
};

static void *zeroed_lines(size_t size)
{
	void *lines = aligned_alloc(64, size);

	return lines ? memset(lines, 0, size) : NULL;
}

static void collect_dead(struct mm_cache *cache)
{
	struct mm_entry *entry, *next;

	for (entry = TAILQ_FIRST(&cache->dying); entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		if (!atomic_load_explicit(&entry->deregistered, memory_order_acquire))
			continue;
		TAILQ_REMOVE(&cache->dying, entry, link);
		TAILQ_INSERT_HEAD(&cache->free, entry, link);
	}
}

static struct mm_entry *allocate(struct mm_cache *cache)
{
	struct mm_entry *entry;
	struct mm_slab *slab;

	collect_dead(cache);
	if (TAILQ_EMPTY(&cache->free) && (slab = zeroed_lines(sizeof(*slab)))) {
		slab->next = cache->slabs;
		cache->slabs = slab;
		for (size_t i = 0; i < SLAB_ENTRIES; i++)
			TAILQ_INSERT_TAIL(&cache->free, &slab->entries[i], link);
	}
	entry = TAILQ_FIRST(&cache->free);
	if (entry)
		TAILQ_REMOVE(&cache->free, entry, link);
	return entry;
}

static void open_handle(struct mm_cache *cache, struct mm_handle *handle, struct mm_entry *entry,
			uint64_t state)
{
	handle->mr = (struct fid_mr){ { FI_CLASS_MR, NULL, &cache->handle_ops },
				      entry->mr->mem_desc,
				      entry->mr->key };
	mm_write_once(&handle->entry, entry);
	entry->handles++;
	/* Release: whoever takes a use sees the handle and its entry filled in. */
	atomic_store_explicit(&handle->state, MM_LIVE + state, memory_order_release);
}

static struct mm_tree *tree_of(struct mm_cache *cache, struct mm_entry *entry)
{
	return &cache->trees[__builtin_ctz(mm_read_once(&entry->rights))];
}

struct mm_handle *mm_entry_add(struct mm_cache *cache, const struct mm_pinned *pinned, bool excess)
{
	struct mm_range bytes = pinned->bytes;
	struct mm_entry *_Atomic *bucket = mm_bucket(cache, bytes.start);
	struct mm_entry *entry = allocate(cache);

	if (!entry)
		return NULL;
	mm_write_once(&entry->start, bytes.start);
	mm_write_once(&entry->end, bytes.end);
	mm_write_once(&entry->thread, mm_thread_id());
	mm_write_once(&entry->rights, (uint8_t)(1U << pinned->rights));
	mm_write_once(&entry->deregistered, false);
	entry->watch = pinned->watch;
	entry->importers = pinned->importers;
	entry->mr = pinned->mr;
	entry->excess = entry->parked = excess;
	entry->handle.next = NULL;
	open_handle(cache, &entry->handle, entry, MM_USE + (excess ? MM_PARKED : 0));

	/* Release, as for each link that a hit follows: the entry's slab may be new. */
	atomic_store_explicit(&entry->same_hash, mm_read_once(bucket), memory_order_release);
	atomic_store_explicit(bucket, entry, memory_order_release);
	mm_tree_insert(tree_of(cache, entry), &entry->node, bytes);
	cache->births++;
	if (!excess) {
		TAILQ_INSERT_TAIL(&cache->listed, entry, link);
		cache->count++;
		cache->size += mm_range_len(bytes);
	}
	return &entry->handle;
}

static bool is_cached(struct mm_entry *entry)
{
	return mm_read_once(&entry->handle.state) & MM_LIVE;
}

void mm_handle_bind(struct mm_cache *cache, struct mm_entry *entry, size_t spare)
{
	struct mm_handle *spares;

	if (pthread_mutex_trylock(&cache->lock))
		return;
	if (!cache->spares)
		cache->spares = zeroed_lines(MM_SPARE_HANDLES * sizeof(*spares));
	spares = cache->spares;
	if (spares && !spares[spare].entry && is_cached(entry)) {
		spares[spare].next = entry->handle.next;
		entry->handle.next = &spares[spare];
		open_handle(cache, &spares[spare], entry, 0);
	}
	pthread_mutex_unlock(&cache->lock);
}

/* For a handle that is not MM_LIVE and has no use. */
static void release(struct mm_cache *cache, struct mm_handle *handle, struct mm_entry **doomed)
{
	struct mm_entry *entry = mm_read_once(&handle->entry);

	if (handle != &entry->handle)
		mm_write_once(&handle->entry, NULL);
	if (--entry->handles)
		return;
	/* mm_cache_close() has ended every watch. */
	if (!cache->client)
		entry->watch = NULL;
	entry->death = cache->deaths++;
	TAILQ_INSERT_TAIL(&cache->dying, entry, link);
	entry->next_doomed = *doomed;
	*doomed = entry;
}

void mm_entry_retire(struct mm_cache *cache, struct mm_entry *entry, struct mm_entry **doomed)
{
	struct mm_range bytes = mm_entry_bytes(entry);
	struct mm_entry *_Atomic *link = mm_bucket(cache, bytes.start);

	while (mm_read_once(link) != entry)
		link = &mm_read_once(link)->same_hash;
	atomic_store_explicit(link, mm_read_once(&entry->same_hash), memory_order_release);
	mm_tree_remove(tree_of(cache, entry), &entry->node);
	if (!entry->parked)
		TAILQ_REMOVE(&cache->listed, entry, link);
	entry->parked = false;
	if (!entry->excess) {
		cache->count--;
		cache->size -= mm_range_len(bytes);
	}
	mm_importers_unsubscribe((void *)bytes.start, mm_range_len(bytes), entry->importers);
	/* Either this finds no use, or the last use finds MM_LIVE gone: one of them releases. */
	for (struct mm_handle *handle = &entry->handle; handle; handle = handle->next)
		if (atomic_fetch_sub(&handle->state, MM_LIVE) < MM_USE)
			release(cache, handle, doomed);
}

void mm_entries_deregister(struct mm_entry *doomed)
{
	int cancel_state, saved_errno;

	if (!doomed)
		return;
	saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	for (struct mm_entry *entry = doomed; entry; entry = doomed) {
		doomed = entry->next_doomed;
		fi_close(&entry->mr->fid);
		/* Only now, so that memmon_flush() still finds a callback to wait for. */
		memmon_unwatch(entry->watch);
		/* Release: this is the last use of the entry, which a miss may then take. */
		atomic_store_explicit(&entry->deregistered, true, memory_order_release);
	}
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

/* Whether one of the first `deaths` entries to die overlaps the bytes, and is still registered. */
static bool is_dying(struct mm_cache *cache, struct mm_range bytes, uint64_t deaths)
{
	struct mm_entry *entry;

	collect_dead(cache);
	TAILQ_FOREACH(entry, &cache->dying, link)
		if (entry->death < deaths && mm_range_overlaps(mm_entry_bytes(entry), bytes))
			return true;
	return false;
}

static void await(struct mm_cache *cache, struct mm_range bytes, uint64_t deaths, long deadline)
{
	while (is_dying(cache, bytes, deaths) && mm_time(CLOCK_MONOTONIC) < deadline) {
		pthread_mutex_unlock(&cache->lock);
		mm_nap();
		pthread_mutex_lock(&cache->lock);
	}
}

void mm_entries_await(struct mm_cache *cache)
{
	await(cache, MM_EVERYTHING, cache->deaths, mm_time(CLOCK_MONOTONIC) + BOUNDED_WAIT);
}

/*
 * The callback names only a range. It could hit a new entry of the same range, but a miss waits for
 * callbacks before it adds one.
 */
static void on_stale(void *context, const void *addr, size_t len)
{
	struct mm_range bytes = mm_bytes(addr, len);
	struct mm_entry *entry, *next, *doomed = NULL;
	struct mm_cache *cache = context;
	uint64_t deaths;

	pthread_mutex_lock(&cache->lock);
	/* Another thread may have taken the entry out already, and be deregistering it. */
	deaths = is_dying(cache, bytes, cache->deaths) ? cache->deaths : 0;
	for (entry = cache->stopped ? NULL : *mm_bucket(cache, bytes.start); entry; entry = next) {
		next = entry->same_hash;
		if (entry->start == bytes.start && entry->end == bytes.end)
			mm_entry_retire(cache, entry, &doomed);
	}
	pthread_mutex_unlock(&cache->lock);
	mm_entries_deregister(doomed);
	if (deaths) {
		pthread_mutex_lock(&cache->lock);
		await(cache, bytes, deaths, LONG_MAX);
		pthread_mutex_unlock(&cache->lock);
	}
}

static __attribute__((noinline)) void after_last_use(struct mm_cache *cache,
						     struct mm_handle *handle, bool live)
{
	struct mm_entry *entry, *doomed = NULL;

	pthread_mutex_lock(&cache->lock);
	/* A live handle may have got another entry by now, which does no harm. */
	entry = handle->entry;
	if (!live) {
		release(cache, handle, &doomed);
	} else if (entry && entry->parked && entry->excess) {
		mm_entry_retire(cache, entry, &doomed);
	} else if (entry) {
		handle->state &= ~(uint64_t)MM_PARKED;
		if (entry->parked)
			TAILQ_INSERT_TAIL(&cache->listed, entry, link);
		entry->parked = false;
	}
	pthread_mutex_unlock(&cache->lock);
	mm_entries_deregister(doomed);
}

void mm_handle_put(struct mm_cache *cache, struct mm_handle *handle)
{
	uint64_t left = atomic_fetch_sub(&handle->state, MM_USE) - MM_USE;

	if (__builtin_expect((left & (MM_LIVE | MM_PARKED)) != MM_LIVE && left < MM_USE, 0))
		after_last_use(cache, handle, left & MM_LIVE);
}

static int close_handle(struct fid *fid)
{
	mm_handle_put(MM_CONTAINER(fid->ops, struct mm_cache, handle_ops), (struct mm_handle *)fid);
	return 0;
}

void mm_handle_drop(struct mm_cache *cache, struct mm_handle *handle)
{
	struct mm_entry *doomed = NULL;

	pthread_mutex_lock(&cache->lock);
	/* The caller's use keeps the entry from being doomed here. */
	if (is_cached(handle->entry))
		mm_entry_retire(cache, handle->entry, &doomed);
	pthread_mutex_unlock(&cache->lock);
	mm_handle_put(cache, handle);
}

int mm_cache_open(struct mm_cache *cache, size_t max_count, size_t max_size)
{
	const struct memmon_attr attr = { sizeof(attr), MEMMON_PIN, on_stale, cache };
	int ret;

	*cache = (struct mm_cache){ .handle_ops = MM_FID_OPS(close_handle),
				    .bucket_count = 4 * mm_min(max_count, MAX_BUCKETS / 4),
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .max_count = max_count,
				    .max_size = max_size };
	TAILQ_INIT(&cache->listed);
	TAILQ_INIT(&cache->dying);
	TAILQ_INIT(&cache->free);
	cache->buckets = calloc(cache->bucket_count, sizeof(*cache->buckets));
	ret = cache->buckets ? memmon_open(&attr, &cache->client) : -ENOMEM;
	if (ret)
		free((void *)cache->buckets);
	return ret;
}

bool mm_cache_close(struct mm_cache *cache)
{
	struct mm_entry *doomed = NULL;
	struct mm_slab *slab;

	memmon_close(cache->client);
	pthread_mutex_lock(&cache->lock);
	cache->client = NULL;
	for (struct mm_tree *tree = cache->trees; tree < cache->trees + MM_RIGHTS; tree++)
		for (struct mm_node *node; (node = tree->root);)
			mm_entry_retire(cache, MM_CONTAINER(node, struct mm_entry, node), &doomed);
	pthread_mutex_unlock(&cache->lock);
	mm_entries_deregister(doomed);
	if (cache->births != cache->deaths)
		return false;
	while ((slab = cache->slabs)) {
		cache->slabs = slab->next;
		free(slab);
	}
	free(cache->spares);
	free((void *)cache->buckets);
	return true;
}
