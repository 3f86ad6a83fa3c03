// SPDX-License-Identifier: BSD-2-Clause
/*
 * The monitor of libfabric's own caches.
 *
 * A subscription is only an address and a length, and several domains can hold the same one. So
 * each range has one watch and a count of holders, and once it is stale it stays so until every
 * holder is gone: turned away by valid(), unsubscribed, or purged.
 *
 * libfabric calls subscribe() and valid() under its lock, mm_lock; unsubscribe() too, except
 * from the cxi provider. It calls start() and stop() while no cache uses the monitor.
 */
#include <errno.h>

#include "import.h"
#include "ranges.h"

/* Slots visited for each subscription. */
#define SWEEP_STEPS 8
#define MAX_NESTED 16
#define DEFAULT_COUNT 1024
/* The ticks of `last_used` in which as many subscriptions come as the caches hold. */
#define TICKS_TO_EVICTION 64

/* What a hit reads. Only a miss writes it, under libfabric's lock. */
static struct {
	struct mm_ranges ranges;
	uint16_t now; /* in ticks */
} hot;

/*
 * The subscriptions lock protects the holders, `purge` and `refused`. Entries of the hash table
 * move only under both this lock and libfabric's, which comes first; so a hit needs only
 * libfabric's.
 */
static alignas(64) pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct {
	struct memmon *_Atomic client;
	_Atomic bool finished;
	bool enabled, notifies, started;
	bool unsubscribes; /* libfabric calls unsubscribe() when it evicts, from 2.1 */
	size_t count; /* of entries in one cache, at most */
	size_t capacity; /* of all caches, when they were last counted */
	size_t hand; /* the slot that the sweep visits next */
	size_t since_tick, until_count; /* subscriptions since `now` moved, and until a recount */
	/* The callback that is in notify(), and its watch until that is freed. */
	struct {
		struct memmon *client;
		struct memmon_watch *watch;
	} purge;
	/* From 2.1, an unsubscribe follows each refusal, and is not about any other holder. */
	struct {
		const void *addr;
		size_t len;
		uintptr_t thread;
	} refused;
} cache;

/* The slot stays, since a hit may be passing over it. The next subscription or sweep takes it. */
static void lose_holder(struct mm_held *held)
{
	if (!held || !held->holders)
		return;
	mm_importers_unsubscribe(held->addr, held->len, held->importers);
	if (--held->holders)
		return;
	if (cache.purge.watch == held->watch)
		cache.purge.watch = NULL;
	memmon_unwatch(__atomic_exchange_n(&held->watch, NULL, __ATOMIC_RELAXED));
}

/* For a range that no cache holds any more. */
static void forget(struct mm_held *held)
{
	while (held->holders)
		lose_holder(held);
	mm_ranges_remove(&hot.ranges, held);
}

/*
 * A callback that finds its range stale has libfabric drop it from every cache. Before 2.1, that
 * is all that tells of the holders' end.
 */
static void on_stale(void *context, const void *addr, size_t len)
{
	struct memmon *client = NULL;
	struct mm_held *held;
	bool stopped;

	pthread_mutex_lock(&mutex);
	held = mm_ranges_find(&hot.ranges, addr, len);
	/* The range may have lost its last holder meanwhile, and been subscribed to anew. */
	if (held && held->holders && !memmon_private_live(held->watch)) {
		cache.purge.client = client = cache.client;
		cache.purge.watch = held->watch;
	}
	pthread_mutex_unlock(&mutex);
	if (!client)
		return;
	mm_purge(client, (struct mm_range){ (uintptr_t)addr, (uintptr_t)addr + len });
	pthread_mutex_lock(&mutex);
	stopped = client != cache.client;
	held = mm_ranges_find(&hot.ranges, addr, len);
	while (!stopped && !cache.unsubscribes && !cache.finished && cache.purge.watch)
		lose_holder(held);
	if (cache.purge.client == client)
		cache.purge.client = NULL;
	pthread_mutex_unlock(&mutex);
	if (stopped)
		memmon_close(client);
}

/*
 * Before 2.1 the ranges that libfabric has evicted would pile up here. Once there are 7/4 as many
 * as the caches can hold, those are purged that an LRU list of that size would have lost.
 */
static bool is_crowded(void)
{
	if (cache.unsubscribes)
		return false;
	if (++cache.since_tick >= cache.capacity / TICKS_TO_EVICTION) {
		cache.since_tick = 0;
		hot.now++;
	}
	if (hot.ranges.count <= 2 * cache.capacity - cache.capacity / 4)
		return false;
	/* Domains come and go without a word too. */
	if (!cache.until_count--) {
		cache.capacity = cache.count * mm_caches_count();
		cache.until_count = cache.count / 8;
	}
	return hot.ranges.count > 2 * cache.capacity - cache.capacity / 4;
}

static void sweep(void)
{
	bool crowded = is_crowded();

	for (int step = 0; step < SWEEP_STEPS && hot.ranges.count; step++) {
		struct mm_held *held = &hot.ranges.slots[cache.hand++ & (hot.ranges.capacity - 1)];

		if (!held->len)
			continue;
		if (!held->holders)
			forget(held);
		else if (crowded && (uint16_t)(hot.now - held->last_used) > TICKS_TO_EVICTION)
			memmon_private_expire(held->watch, MM_BY_EVICTION);
	}
}

/*
 * A cache never holds two ranges of which one lies within the other. So where there is one cache,
 * the new entry has just replaced all such, of which libfabric says nothing before 2.1.
 */
static void forget_nested(const void *addr, size_t len)
{
	struct mm_range bytes = { (uintptr_t)addr, (uintptr_t)addr + len };
	struct mm_watched list[MAX_NESTED];
	size_t count, forgotten;

	do {
		count = memmon_private_overlaps(cache.client, bytes, list, MM_COUNT(list));
		forgotten = 0;
		for (size_t i = 0; i < mm_min(count, MM_COUNT(list)); i++) {
			struct mm_range old = list[i].bytes;
			struct mm_held *held =
				mm_ranges_find(&hot.ranges, (void *)old.start, mm_range_len(old));

			if (held &&
			    (mm_range_contains(old, bytes) || mm_range_contains(bytes, old))) {
				forget(held);
				forgotten++;
			}
		}
	} while (forgotten && count > MM_COUNT(list));
}

static int decline(enum mm_reason reason, const void *addr, size_t len)
{
	memmon_private_count(reason, addr, len);
	return -FI_EAGAIN;
}

static int hold_again(struct mm_held *held)
{
	if (mm_importers_subscribe_again(held->addr, held->len, held->importers))
		return -FI_EAGAIN;
	held->holders++;
	held->last_used = hot.now;
	memmon_private_count(MM_ACCEPTED, held->addr, held->len);
	return 0;
}

static int hold(const void *addr, size_t len)
{
	struct mm_held held = { .addr = addr, .len = len, .holders = 1, .last_used = hot.now };
	struct memmon_watch *watch;
	int ret;

	/* Evictions wait for the notifier, which a busy caller can starve of libfabric's lock. */
	if (!cache.unsubscribes && hot.ranges.count >= 2 * cache.capacity + cache.capacity / 2)
		return decline(MM_TRY_AGAIN, addr, len);
	if (mm_importers_subscribe(addr, len, &held.importers))
		return -FI_EAGAIN;
	ret = memmon_private_watch(cache.client, addr, len, MM_PINNED, &watch);
	if (!ret) {
		held.watch = watch;
		if (!mm_ranges_add(&hot.ranges, &held)) {
			memmon_unwatch(watch);
			ret = decline(MM_NO_RESOURCES, addr, len);
		}
	}
	if (ret)
		mm_importers_unsubscribe(addr, len, held.importers);
	return ret;
}

static int add(const void *addr, size_t len)
{
	struct mm_held *held;

	sweep();
	if (!cache.unsubscribes && mm_caches_single())
		forget_nested(addr, len);
	held = mm_ranges_find(&hot.ranges, addr, len);
	if (held && !held->holders) {
		forget(held);
		held = NULL;
	}
	if (!held)
		return hold(addr, len);
	if (held->holders < UINT16_MAX && mm_importers_valid(addr, len, held->importers) &&
	    memmon_private_live(held->watch))
		return hold_again(held);
	/* Another cache holds the old pages, and valid() could not tell its entry from this one. */
	memmon_private_expire(held->watch, MM_BY_FLUSH);
	return decline(MM_TRY_AGAIN, addr, len);
}

static void refuse(const void *addr, size_t len)
{
	cache.refused.addr = addr;
	cache.refused.len = len;
	cache.refused.thread = mm_thread_id();
}

static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	int ret = -FI_ENODEV, saved_errno = errno;
	bool running = cache.client && !cache.finished;

	mm_note_registered(len);
	if (running)
		mm_dontfork_ensure(addr, len);
	pthread_mutex_lock(&mutex);
	if (running)
		ret = add(addr, len);
	if (ret)
		refuse(addr, len);
	pthread_mutex_unlock(&mutex);
	mm_log_process_kind();
	errno = saved_errno;
	return ret;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	pthread_mutex_lock(&mutex);
	if (addr == cache.refused.addr && len == cache.refused.len &&
	    cache.refused.thread == mm_thread_id())
		cache.refused.len = 0;
	else
		lose_holder(mm_ranges_find(&hot.ranges, addr, len));
	cache.unsubscribes = true;
	pthread_mutex_unlock(&mutex);
}

static __attribute__((noinline)) bool turn_away(struct mm_held *held, const void *addr, size_t len)
{
	pthread_mutex_lock(&mutex);
	lose_holder(held);
	refuse(addr, len);
	pthread_mutex_unlock(&mutex);
	return false;
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct mm_held *held = mm_ranges_find(&hot.ranges, addr, len);

	if (!held)
		return turn_away(NULL, addr, len);
	if (!mm_importers_valid(addr, len, held->importers) || !memmon_valid(mm_held_watch(held)))
		return turn_away(held, held->addr, held->len);
	if (held->last_used != hot.now)
		held->last_used = hot.now;
	return true;
}

/* Never fails: efa would fail its domain. Without a client, subscribe() declines. */
static int start(struct fid_mem_monitor *monitor)
{
	const struct memmon_attr attr = { sizeof(attr), .stale = cache.notifies ? on_stale : NULL };
	struct memmon *client;

	cache.started = true;
	mm_notes(memmon_private_record())->started = true;
	if (!cache.enabled || cache.finished || cache.client)
		return 0;
	mm_importers_get();
	if (memmon_open(&attr, &client)) {
		mm_importers_put();
		memmon_private_warn("out of memory, so registrations are not cached");
		return 0;
	}
	cache.capacity = cache.count * (cache.unsubscribes ? 1 : mm_caches_count());
	mm_log_sources();
	/* Last: a second domain does not wait for this start before it registers. */
	cache.client = client;
	return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
	struct memmon *client;
	bool notifying;

	cache.started = false;
	pthread_mutex_lock(&mutex);
	client = atomic_exchange(&cache.client, NULL);
	notifying = client == cache.purge.client;
	cache.purge.watch = NULL;
	mm_ranges_clear(&hot.ranges);
	pthread_mutex_unlock(&mutex);
	if (!client)
		return;
	/* notify() can be waiting for a thread that waits for this one; then on_stale() closes. */
	if (!notifying)
		memmon_close(client);
	mm_importers_put();
	mm_log_totals();
}

static struct fi_ops_mem_monitor ops = {
	sizeof(ops), start, stop, subscribe, unsubscribe, valid,
};

struct fid_mem_monitor mm_monitor = { .fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &ops };

void mm_monitor_init(size_t count, bool enabled, bool notifies)
{
	mm_purge_init(&mm_monitor);
	cache.enabled = enabled;
	cache.notifies = notifies;
	cache.unsubscribes = FI_VERSION_GE(mm_libfabric.version, FI_VERSION(2, 1));
	cache.count = mm_min(mm_max(count, DEFAULT_COUNT), SIZE_MAX >> 16);
}

void mm_monitor_progress(void)
{
	memmon_progress(cache.client);
}

bool mm_monitor_finish(void)
{
	cache.finished = true;
	mm_purge_finish();
	return !cache.started;
}
