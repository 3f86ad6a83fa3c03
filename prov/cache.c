// SPDX-License-Identifier: BSD-2-Clause
/*
 * A subscription is only an address and a length, and several domains can hold the same one. So
 * each range has one watch and a count of holders, and once it is stale it stays so until every
 * holder is gone: turned away by valid(), unsubscribed, or purged.
 *
 * libfabric calls subscribe() and valid() under its lock, mm_lock; unsubscribe() too, except
 * from the cxi provider. It calls start() and stop() while no cache uses the monitor.
 */
#include "cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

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
 * The subscriptions lock protects the holders, `purging` and `refused`. Entries of the hash table
 * move only under both this lock and libfabric's, which comes first; so a hit needs only
 * libfabric's.
 */
static alignas(64) pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct {
	struct memmon *_Atomic client;
	_Atomic bool finished;
	bool enabled, started;
	bool unsubscribes; /* libfabric calls unsubscribe() when it evicts, from 2.1 */
	size_t count; /* of entries in one cache, at most */
	size_t capacity; /* of all caches, when they were last counted */
	size_t hand; /* the slot that the sweep visits next */
	size_t since_tick, until_count; /* subscriptions since `now` moved, and until a recount */
	uint32_t logged_kind;
	struct memmon_watch *purging; /* of the latest purge_both(), until it is freed */
	/* From 2.1, an unsubscribe follows each refusal, and is not about any other holder. */
	struct {
		const void *addr;
		size_t len;
		uintptr_t thread;
	} refused;
} cache;

static void lock(void)
{
	memmon_private_will_lock(MM_SUBSCRIPTIONS_LOCK);
	pthread_mutex_lock(&mutex);
	memmon_private_holds(MM_SUBSCRIPTIONS_LOCK, true);
}

static void unlock(void)
{
	memmon_private_holds(MM_SUBSCRIPTIONS_LOCK, false);
	pthread_mutex_unlock(&mutex);
}

/* The slot stays, since a hit may be passing over it. The next subscription or sweep takes it. */
static void lose_holder(struct mm_held *held)
{
	if (!held || !held->holders)
		return;
	mm_importers_unsubscribe(held->addr, held->len, held->importers);
	if (--held->holders)
		return;
	if (cache.purging == held->watch)
		cache.purging = NULL;
	memmon_unwatch(__atomic_exchange_n(&held->watch, NULL, __ATOMIC_RELAXED));
}

/* For a range that no cache holds any more. */
static void forget(struct mm_held *held)
{
	while (held->holders)
		lose_holder(held);
	mm_ranges_remove(&hot.ranges, held);
}

static bool is_purged(struct mm_held *held)
{
	return !held->holders ||
	       (!cache.unsubscribes && memmon_private_state(held->watch) == MM_WATCH_NOTIFIED);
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
		cache.capacity = cache.count * mm_mr_cache_count();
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
		if (is_purged(held))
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

static bool gain_holder(struct mm_held *held)
{
	if (mm_importers_subscribe_again(held->addr, held->len, held->importers))
		return false;
	held->holders++;
	return true;
}

static int hold_again(struct mm_held *held)
{
	if (!gain_holder(held))
		return decline(MM_IMPORTER_REFUSED, held->addr, held->len);
	held->last_used = hot.now;
	mm_threads_note_subscriber(held);
	memmon_private_count(MM_ACCEPTED, held->addr, held->len);
	return 0;
}

static int hold(const void *addr, size_t len, enum mm_pinning pinning)
{
	struct mm_held held = { .addr = addr, .len = len, .holders = 1, .last_used = hot.now };
	struct memmon_watch *watch;
	int ret;

	/* Evictions wait for the notifier, which a busy caller can starve of libfabric's lock. */
	if (!cache.unsubscribes && hot.ranges.count >= 2 * cache.capacity + cache.capacity / 2)
		return decline(MM_TRY_AGAIN, addr, len);
	if (mm_importers_subscribe(addr, len, &held.importers))
		return decline(MM_IMPORTER_REFUSED, addr, len);
	ret = memmon_private_watch(cache.client, addr, len, pinning, &watch);
	if (!ret) {
		held.watch = watch;
		mm_threads_note_subscriber(&held);
		if (!mm_ranges_add(&hot.ranges, &held)) {
			memmon_unwatch(watch);
			ret = decline(MM_NO_RESOURCES, addr, len);
		}
	}
	if (ret)
		mm_importers_unsubscribe(addr, len, held.importers);
	return ret;
}

/*
 * Another cache holds the old pages of this very range, and valid() could not tell its entry from
 * the new one. Both are purged, so that the next registration is cached; this one counts as
 * declined. Other threads' lookups may run meanwhile, and turn the new entry away, so it is a
 * holder.
 */
static int purge_both(struct mm_held *held, const void *addr, size_t len)
{
	int ret = decline(MM_TRY_AGAIN, addr, len);
	bool purged = false;

	if (held->holders < UINT16_MAX && gain_holder(held)) {
		cache.purging = held->watch;
		unlock();
		purged = mm_purge_now(addr, len);
		lock();
		held = mm_ranges_find(&hot.ranges, addr, len);
		if (!purged)
			lose_holder(held);
	}
	if (held && held->holders) {
		if (purged && held->watch == cache.purging)
			forget(held);
		/* From 2.6 a stale watch is queued or deferred already, and must not be so twice.
		 */
		else if (!mm_purge.in_lookup || memmon_private_state(held->watch) == MM_WATCH_LIVE)
			memmon_private_expire(held->watch, MM_BY_FLUSH);
	}
	/* A purged entry is reported as accepted, or libfabric would take it out a second time. */
	return purged ? 0 : ret;
}

static int add(const void *addr, size_t len, enum mm_pinning pinning)
{
	struct mm_held *held;

	sweep();
	if (!cache.unsubscribes && mm_mr_cache_is_single())
		forget_nested(addr, len);
	held = mm_ranges_find(&hot.ranges, addr, len);
	if (held && is_purged(held)) {
		forget(held);
		held = NULL;
	}
	if (!held)
		return hold(addr, len, pinning);
	if (held->holders < UINT16_MAX && memmon_private_valid(held->watch))
		return hold_again(held);
	return purge_both(held, addr, len);
}

static void refuse(const void *addr, size_t len)
{
	cache.refused.addr = addr;
	cache.refused.len = len;
	cache.refused.thread = mm_thread_id();
}

static void log_process_kind(void)
{
	const struct mm_stats *stats = memmon_private_stats();

	if (stats->process == cache.logged_kind)
		return;
	cache.logged_kind = stats->process;
	if (stats->process == MM_PLAIN)
		MM_INFO("the process is plain: none of its code bypasses libc\n");
	else if (stats->process == MM_SCANNING)
		MM_INFO("the process counts as bypassing until all of its code is scanned\n");
	else if (stats->process == MM_BYPASSING)
		MM_INFO("the process is bypassing: %s %s\n", stats->bypasser, stats->bypass);
}

static bool purge_is_due(void)
{
	return mm_read_once(mm_purge.queued) || mm_purge.deferred;
}

static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	int ret = -FI_ENODEV, saved_errno = errno;
	bool running = cache.client && !cache.finished;
	bool dontfork = running && mm_dontfork_ensure(addr, len);

	mm_note_registered(len);
	if (running && mm_purge.in_lookup) {
		mm_threads_note_miss();
		if (purge_is_due())
			mm_purge_stale(addr, len);
	}
	lock();
	if (running)
		ret = add(addr, len, dontfork ? MM_PINNED_DONTFORK : MM_PINNED);
	if (ret)
		refuse(addr, len);
	unlock();
	if (running)
		log_process_kind();
	errno = saved_errno;
	return ret;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	lock();
	if (addr == cache.refused.addr && len == cache.refused.len &&
	    cache.refused.thread == mm_thread_id())
		cache.refused.len = 0;
	else
		lose_holder(mm_ranges_find(&hot.ranges, addr, len));
	cache.unsubscribes = true;
	unlock();
}

static __attribute__((noinline)) bool turn_away(struct mm_held *held, const void *addr, size_t len)
{
	lock();
	/* Where an importer has said no, the other holders must be turned away too. */
	if (held && held->holders && memmon_private_state(held->watch) == MM_WATCH_LIVE)
		memmon_private_expire(held->watch, MM_BY_IMPORT);
	lose_holder(held);
	refuse(addr, len);
	unlock();
	return false;
}

static __attribute__((noinline)) bool purge_on_hit(const struct mm_held *held)
{
	mm_threads_note_hit(held);
	if (purge_is_due() && !cache.finished)
		mm_purge_stale(held->addr, held->len);
	return true;
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct mm_held *held = mm_ranges_find(&hot.ranges, addr, len);

	if (!held)
		return turn_away(NULL, addr, len);
	if ((mm_read_once(&mm_importers_running) &&
	     !mm_importers_valid(addr, len, held->importers)) ||
	    !memmon_valid(mm_held_watch(held)))
		return turn_away(held, held->addr, held->len);
	if (held->last_used != hot.now)
		held->last_used = hot.now;
	if (mm_purge.in_lookup && (held->subscriber != mm_caller() || purge_is_due()))
		return purge_on_hit(held);
	return true;
}

static void log_sources(void)
{
	char line[640];
	int used = 0;

	for (size_t i = 0; i <= MM_BY_IMPORT; i++) {
		const struct mm_source_state *source = &memmon_private_stats()->sources[i];

		used += snprintf(line + used, sizeof(line) - (size_t)used, "%s%s %s%s%.123s%s",
				 i ? ", " : "", mm_cause_names[i],
				 source->status == MM_RUNNING ? "on" : "off",
				 source->note[0] ? " (" : "", source->note,
				 source->note[0] ? ")" : "");
	}
	MM_INFO("sources: %s\n", line);
}

/* Never fails: efa would fail its domain. Without a client, subscribe() declines. */
static int start(struct fid_mem_monitor *monitor)
{
	struct memmon *client;

	cache.started = true;
	if (cache.enabled && !cache.finished && !cache.client) {
		mm_importers_start();
		if (mm_purge_open(&hot.ranges, &client)) {
			memmon_private_warn("out of memory, so registrations are not cached");
		} else {
			cache.capacity =
				cache.count * (cache.unsubscribes ? 1 : mm_mr_cache_count());
			log_sources();
			log_process_kind();
			/*
			 * Last: a second domain does not wait for this start before it registers.
			 */
			cache.client = client;
		}
	}
	mm_note_started();
	return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
	const struct mm_stats *stats = memmon_private_stats();

	if (cache.client) {
		mm_purge_close();
		MM_INFO("so far: %" PRIu64 " hits, %" PRIu64 " subscriptions, %" PRIu64
			" reports from runtimes\n",
			mm_stats_hits(stats), stats->watches, stats->reports);
	}
	cache.client = NULL;
	mm_ranges_clear(&hot.ranges);
	mm_importers_stop();
	cache.started = false;
}

struct fi_ops_mem_monitor mm_cache_ops = {
	sizeof(mm_cache_ops), start, stop, subscribe, unsubscribe, valid,
};

void mm_cache_init(struct fid_mem_monitor *monitor, size_t count, bool enabled)
{
	mm_mr_cache_init(monitor);
	mm_purge_init();
	mm_dontfork_init();
	cache.enabled = enabled;
	cache.unsubscribes = FI_VERSION_GE(mm_libfabric.version, FI_VERSION(2, 1));
	cache.count = mm_min(mm_max(count, DEFAULT_COUNT), SIZE_MAX >> 16);
}

bool mm_cache_finish(void)
{
	cache.finished = true;
	mm_mr_cache_finish();
	return !cache.started;
}
