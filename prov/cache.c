// SPDX-License-Identifier: BSD-2-Clause
/*
 * A subscription is only an address and a length, and several domains can hold the same one. So
 * each range has one watch and a count of holders, and once it is stale it stays so until every
 * holder is gone: turned away by valid(), unsubscribed, or purged by our notification.
 *
 * libfabric calls subscribe(), unsubscribe() and valid() under one global lock, which notify()
 * takes too; it calls start() and stop() while no cache uses the monitor.
 */
#include "cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "importers.h"
#include "ranges.h"

/* Slots visited for each subscription. */
#define SWEEP_STEPS 8
/* Ranges above the limit that may be waiting for their eviction. */
#define OVERFLOW 128

static struct {
	struct mm_ranges ranges;
	struct mm_stats *stats;
	struct memmon *_Atomic client;
	_Atomic bool finished;
	bool enabled, started;
	enum mm_pinning pinning;
	size_t hand;
	/* Before 2.1, libfabric evicts without a word, so old ranges must be evicted here too. */
	bool unsubscribes;
	size_t limit;
	/* From 2.1, an unsubscribe follows each refusal, and is not about any other holder. */
	const void *refused_addr;
	size_t refused_len;
} cache;

static struct fid_mem_monitor *self;
static pthread_mutex_t notifying = PTHREAD_MUTEX_INITIALIZER;

static void notify(void *context, const void *addr, size_t len)
{
	pthread_mutex_lock(&notifying);
	if (!cache.finished)
		self->import_ops->notify(self, addr, len);
	pthread_mutex_unlock(&notifying);
}

static void forget(struct mm_held *held)
{
	memmon_unwatch(held->watch);
	mm_ranges_remove(&cache.ranges, held);
}

/* For a range that libfabric has purged without unsubscribing. */
static void forget_purged(struct mm_held *held)
{
	for (uint32_t i = 0; held->era && i < held->holders; i++)
		mm_importers_unsubscribe(held->addr, held->len, held->era);
	forget(held);
}

static void lose_holder(struct mm_held *held)
{
	mm_importers_unsubscribe(held->addr, held->len, held->era);
	if (!--held->holders)
		forget(held);
}

/* Forgets purged ranges and, over the limit, has those purged that were not used for a lap. */
static void sweep(void)
{
	bool crowded = !cache.unsubscribes && cache.ranges.count > cache.limit;

	for (int step = 0; step < SWEEP_STEPS && cache.ranges.count; step++) {
		struct mm_held *held = &cache.ranges.slots[cache.hand++ % cache.ranges.capacity];

		if (!held->len)
			continue;
		if (memmon_private_state(held->watch) == MM_TOLD)
			forget_purged(held);
		else if (crowded && !held->used)
			memmon_private_expire(held->watch, MM_BY_EVICTION);
		else if (crowded)
			held->used = false;
	}
}

static int decline(enum mm_reason reason)
{
	struct mm_record *record = memmon_private_record();

	if (record)
		mm_count(&record->stats.declined[reason]);
	return -FI_EAGAIN;
}

static int hold_again(struct mm_held *held)
{
	uint32_t era;

	if (!memmon_private_valid(held->watch) || held->holders == UINT16_MAX) {
		memmon_private_expire(held->watch, MM_BY_FLUSH);
		return decline(MM_PURGE_PENDING);
	}
	if (mm_importers_subscribe(held->addr, held->len, &era))
		return decline(MM_IMPORTER_REFUSED);
	held->holders++;
	held->used = true;
	mm_count(&memmon_private_stats()->watches);
	return 0;
}

static int hold(const void *addr, size_t len)
{
	struct mm_held held = { .addr = addr, .len = len, .holders = 1, .used = true };
	int ret;

	/* Evictions wait for the notifier, which a busy caller can starve of libfabric's lock. */
	if (!cache.unsubscribes && cache.ranges.count >= cache.limit + OVERFLOW)
		return decline(MM_PURGE_PENDING);
	if (mm_importers_subscribe(addr, len, &held.era))
		return decline(MM_IMPORTER_REFUSED);
	ret = memmon_private_watch(cache.client, addr, len, cache.pinning, &held.watch);
	if (!ret && !mm_ranges_add(&cache.ranges, &held)) {
		memmon_unwatch(held.watch);
		ret = decline(MM_NO_RESOURCES);
	}
	if (ret)
		mm_importers_unsubscribe(addr, len, held.era);
	return ret;
}

static void refuse(const void *addr, size_t len)
{
	cache.refused_addr = addr;
	cache.refused_len = len;
}

static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct mm_held *held;
	int ret = -FI_ENODEV;

	if (cache.client && !cache.finished) {
		sweep();
		held = mm_ranges_find(&cache.ranges, addr, len);
		if (held && memmon_private_state(held->watch) == MM_TOLD) {
			forget_purged(held);
			held = NULL;
		}
		ret = held ? hold_again(held) : hold(addr, len);
	}
	if (ret)
		refuse(addr, len);
	return ret;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct mm_held *held = mm_ranges_find(&cache.ranges, addr, len);

	cache.unsubscribes = true;
	if (held && (addr != cache.refused_addr || len != cache.refused_len))
		lose_holder(held);
	refuse(NULL, 0);
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct mm_held *held = mm_ranges_find(&cache.ranges, addr, len);

	if (held && memmon_private_valid(held->watch)) {
		if (mm_importers_valid(addr, len, held->era)) {
			_Atomic uint64_t *hits = &cache.stats->hits[0].own;

			/* libfabric's lock makes this the only writer. */
			atomic_store_explicit(hits,
					      atomic_load_explicit(hits, memory_order_relaxed) + 1,
					      memory_order_relaxed);
			held->used = true;
			return true;
		}
		memmon_private_expire(held->watch, MM_BY_IMPORT);
	}
	if (held)
		lose_holder(held);
	refuse(addr, len);
	return false;
}

static void log_sources(void)
{
	char line[512];
	int used = 0;

	for (size_t i = 0; i <= MM_BY_IMPORT; i++) {
		const struct mm_source_state *source = &cache.stats->sources[i];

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
	const struct memmon_attr attr = { .size = sizeof(attr), .stale = notify };
	struct memmon *client;

	cache.started = true;
	if (!cache.enabled || cache.finished || cache.client)
		return 0;
	mm_importers_start();
	if (memmon_open(&attr, &client)) {
		memmon_private_warn("out of memory, so registrations are not cached");
		return 0;
	}
	cache.stats = memmon_private_stats();
	/* As libibverbs reads them: any value counts. */
	cache.pinning =
		getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE") ? MM_PINNED_HIDDEN : MM_PINNED;
	/* Last: a second domain does not wait for this start before it registers. */
	cache.client = client;
	log_sources();
	return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
	/* A notification can be waiting for a lock whose holder waits for the caller's. */
	if (cache.client) {
		memmon_private_abandon(cache.client);
		MM_INFO("so far: %" PRIu64 " hits, %" PRIu64 " subscriptions, %" PRIu64
			" reports from runtimes\n",
			mm_stats_hits(cache.stats), cache.stats->watches, cache.stats->reports);
	}
	cache.client = NULL;
	mm_ranges_clear(&cache.ranges);
	mm_importers_stop();
	cache.started = false;
}

struct fi_ops_mem_monitor mm_cache_ops = {
	sizeof(mm_cache_ops), start, stop, subscribe, unsubscribe, valid,
};

void mm_cache_init(struct fid_mem_monitor *monitor, size_t count, bool enabled)
{
	self = monitor;
	cache.enabled = enabled;
	/* Room for the ranges of several domains, and for some that are gone. */
	cache.limit = 2 * mm_max(mm_min(count, SIZE_MAX / 4), 1024) - OVERFLOW;
}

bool mm_cache_finish(void)
{
	struct timespec deadline;

	cache.finished = true;
	/* Not for ever: exit() may have interrupted the holder of libfabric's lock. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	if (!pthread_mutex_timedlock(&notifying, &deadline))
		pthread_mutex_unlock(&notifying);
	return !cache.started;
}
