// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <pthread.h>

#include "private.h"
#include "ranges.h"
#include "state.h"
#include "trace.h"

static struct memmon *client;
/* Protects `watches`. Under it come malloc()'s lock, and the timed locks of hooks and of fork(). */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The key is the address of the struct ibv_mr. */
static struct mm_ranges watches;

static void observe(enum mm_cause cause, struct mm_range pages)
{
	struct mm_event event = { .kind = MM_EVENT_RELEASE,
				  .call = "release",
				  .address = pages.start,
				  .length = mm_range_len(pages) };

	MM_COPY_NAME(event.name, mm_cause_names[cause]);
	mm_ring_write(&event);
}

static void take(void)
{
	pthread_mutex_lock(&lock);
}

static void give(void)
{
	pthread_mutex_unlock(&lock);
}

/* This waits for the first registration, since no earlier release can matter. */
static void start(void)
{
	pthread_atfork(take, give, give);
	if (memmon_open(NULL, &client))
		return;
	memmon_private_observe(observe);
	mm_notes(memmon_private_record())->traced = true;
}

/* A second watch would count each of the cache's misses twice. */
static bool cache_will_watch(const struct mm_event *event)
{
	const struct mm_record *record = mm_record_peek();
	const struct mm_notes *notes = mm_notes(record);

	return mm_is_libfabric(event->library) &&
	       (record->stats.cache.domains || (notes->started && notes->why == MM_WHY_MONITOR));
}

void mm_trace_watch(const void *mr, const struct mm_event *event)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct mm_held held = { .addr = mr, .len = 1 };
	int saved_errno = errno;
	bool kept;

	pthread_once(&once, start);
	/* Closing a device ends its registrations without a word. */
	mm_trace_unwatch(mr);
	if (client && !cache_will_watch(event))
		memmon_private_watch(client, (void *)(uintptr_t)event->address, event->length,
				     MM_PINNED, &held.watch);
	take();
	kept = mm_ranges_add(&watches, &held);
	give();
	if (!kept)
		memmon_unwatch(held.watch);
	errno = saved_errno;
}

bool mm_trace_unwatch(const void *mr)
{
	struct memmon_watch *watch = NULL;
	int saved_errno = errno;
	struct mm_held *held;

	take();
	held = mm_ranges_find(&watches, mr, 1);
	if (held) {
		watch = held->watch;
		mm_ranges_remove(&watches, held);
	}
	give();
	memmon_unwatch(watch);
	errno = saved_errno;
	return held;
}
