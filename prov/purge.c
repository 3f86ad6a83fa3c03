// SPDX-License-Identifier: BSD-2-Clause
/*
 * Has libfabric drop the entries of stale watches, so that their pages are unpinned. valid() turns
 * such an entry away in any case, so a purge can always be put off.
 *
 * Before libfabric 2.6, the notifier thread calls notify(). From 2.6, a miss takes a node from its
 * cache's free list without libfabric's lock, while notify() puts nodes there. So notify() may
 * drop an entry only while no thread of that entry's domain is in a miss. That is known of the
 * thread that is in one of our monitor ops, and of any thread that the kernel shows waiting; and no
 * miss can begin while we hold the lock. So from 2.6, purges happen inside those ops.
 */
#include <errno.h>
#include <stdlib.h>

#include "cache.h"

#define MAX_OVERLAPS 16
#define MAX_STEPS 8
#define RETRY_INTERVAL (10 * MM_MILLISECOND)
#define GRACE_PERIOD (MM_MILLISECOND / 2)
#define HINTS 1024

struct mm_purge_state mm_purge;

static struct mm_ranges *subscriptions;
static struct memmon *_Atomic client;

/* libfabric's lock protects the rest. */

static struct {
	struct mm_range *ranges; /* mm_purge.deferred of them */
	size_t capacity;
	long retry_at, next_grace_period;
	bool waits_for[HINTS]; /* by thread id: that thread has subscribed to one of them */
} deferred;

struct pass {
	pid_t self; /* 0 if any entry may be purged */
	struct mm_range current;
	enum { UNASKED, ALL_WAIT, ONE_MAY_MISS } others;
	enum { NO_GRACE, GRACE_ALLOWED, GRACE_GIVEN } grace;
};

static struct mm_held *find(struct mm_range bytes)
{
	return mm_ranges_find(subscriptions, (void *)bytes.start, mm_range_len(bytes));
}

static bool others_wait(struct pass *pass)
{
	if (mm_threads_alone())
		return true;
	if (pass->others == UNASKED)
		pass->others = mm_threads_others_wait() ? ALL_WAIT : ONE_MAY_MISS;
	return pass->others == ALL_WAIT;
}

/*
 * For the caller's own older entries, which are probably still in its own domain, beside threads
 * that never wait. Holding the lock for a while lets any short miss of theirs come to an end.
 */
static bool wait_out_misses(struct pass *pass)
{
	struct timespec rest = { 0, GRACE_PERIOD };

	if (pass->grace == GRACE_ALLOWED) {
		while (syscall(SYS_nanosleep, &rest, &rest) && errno == EINTR)
			;
		deferred.next_grace_period = mm_time(CLOCK_MONOTONIC_COARSE) + RETRY_INTERVAL;
		pass->grace = GRACE_GIVEN;
	}
	return pass->grace == GRACE_GIVEN;
}

/*
 * Whether notify() may drop the entries of this range now. Each of these is enough:
 *
 * 1. The caller alone subscribed to it, and no new thread has missed since. Then the entry is in
 *    the caller's domain, and the caller is not in the unlocked part of a miss.
 * 2. Every other thread that has ever missed is waiting in the kernel, or gone.
 * 3. The caller alone subscribed to it, and has held libfabric's lock for GRACE_PERIOD.
 */
static bool may_drop(struct mm_range bytes, struct pass *pass)
{
	const struct mm_held *held;
	bool own;

	/* The notifier does not hold libfabric's lock, and must not look at the subscriptions. */
	if (!pass->self)
		return true;
	held = find(bytes);
	own = mm_threads_subscriber(held) == pass->self;
	if (own && !mm_threads_came_since(held))
		return true;
	return others_wait(pass) || (own && wait_out_misses(pass));
}

/* The end of an entry at this byte that must not be dropped; 0 if there is none. */
static uintptr_t obstacle_at(uintptr_t byte, bool spare_live, struct pass *pass)
{
	struct mm_range one = { byte, byte + 1 };
	struct mm_watched list[MAX_OVERLAPS];
	size_t count;

	if (mm_range_overlaps(pass->current, one))
		return pass->current.end;
	count = memmon_private_overlaps(client, one, list, MM_COUNT(list));
	if (count > MM_COUNT(list) && pass->self && !others_wait(pass))
		return UINTPTR_MAX;
	for (size_t i = 0; i < mm_min(count, MM_COUNT(list)); i++)
		if ((spare_live && list[i].state == MM_WATCH_LIVE) ||
		    !may_drop(list[i].bytes, pass))
			return list[i].bytes.end;
	return 0;
}

/*
 * notify() drops every entry that shares a byte with its range. So it is given one byte: if
 * possible, one that no live entry has. Returns 0 if there is none that is safe.
 */
static uintptr_t choose_byte(struct mm_range bytes, struct pass *pass)
{
	for (int spare_live = true; spare_live >= 0; spare_live--) {
		uintptr_t byte = bytes.start, next;

		for (int step = 0; step < MAX_STEPS && byte < bytes.end; step++, byte = next) {
			next = obstacle_at(byte, spare_live, pass);
			if (!next)
				return byte;
		}
	}
	return 0;
}

/* The notifier's callback, before libfabric 2.6. */
static void on_stale(void *context, const void *addr, size_t len)
{
	struct mm_range bytes = { (uintptr_t)addr, (uintptr_t)addr + len };
	struct mm_watched list[MAX_OVERLAPS];
	size_t count = memmon_private_overlaps(client, bytes, list, MM_COUNT(list));

	/* The range may have lost its last holder meanwhile, and been subscribed to anew. */
	for (size_t i = 0; i < mm_min(count, MM_COUNT(list)); i++)
		if (list[i].state == MM_WATCH_LIVE &&
		    !memcmp(&list[i].bytes, &bytes, sizeof(bytes)))
			return;
	mm_mr_cache_notify(choose_byte(bytes, &(struct pass){ 0 }) ?: bytes.start);
}

/* Without memory the range is left to libfabric's eviction. */
static void defer(struct mm_range bytes, const struct pass *pass)
{
	pid_t owner = mm_threads_subscriber(find(bytes));
	size_t capacity = 2 * deferred.capacity + 64;
	struct mm_range *ranges;

	if (mm_purge.deferred == deferred.capacity) {
		ranges = realloc(deferred.ranges, capacity * sizeof(*ranges));
		if (!ranges)
			return;
		deferred.ranges = ranges;
		deferred.capacity = capacity;
	}
	deferred.ranges[mm_purge.deferred++] = bytes;
	if (owner && owner % HINTS != pass->self % HINTS)
		deferred.waits_for[owner % HINTS] = true;
}

static void purge_or_defer(struct mm_range bytes, struct pass *pass)
{
	struct mm_held *held = find(bytes);
	struct memmon_watch *watch = held ? mm_held_watch(held) : NULL;
	uintptr_t byte;

	if (!watch || memmon_private_state(watch) == MM_WATCH_LIVE)
		return;
	byte = may_drop(bytes, pass) ? choose_byte(bytes, pass) : 0;
	if (!byte || !mm_mr_cache_notify_locked(byte))
		defer(bytes, pass);
}

static void retry_deferred(struct pass *pass)
{
	size_t count = mm_purge.deferred;
	long now = mm_time(CLOCK_MONOTONIC_COARSE);

	if (now >= deferred.retry_at) {
		deferred.retry_at = now + RETRY_INTERVAL;
		pass->others = UNASKED;
	} else if (!deferred.waits_for[pass->self % HINTS]) {
		return;
	}
	if (now >= deferred.next_grace_period)
		pass->grace = GRACE_ALLOWED;
	memset(deferred.waits_for, 0, sizeof(deferred.waits_for));
	/* Those that are deferred again move down in the same array. */
	mm_purge.deferred = 0;
	for (size_t i = 0; i < count; i++)
		purge_or_defer(deferred.ranges[i], pass);
}

void mm_purge_stale(const void *current, size_t len)
{
	/* Asking the kernel about other threads is left to the retries, which are spaced out. */
	struct pass pass = { mm_caller(),
			     { (uintptr_t)current, (uintptr_t)current + len },
			     ONE_MAY_MISS };
	int saved_errno = errno;
	static bool warned;

	for (struct mm_range bytes; *mm_purge.queued && memmon_private_poll(&bytes);) {
		if (pass.self)
			purge_or_defer(bytes, &pass);
		else if (!warned)
			memmon_private_warn("libfabric's lock cannot be found, so freed buffers "
					    "stay registered until libfabric evicts them");
		warned |= !pass.self;
	}
	if (mm_purge.deferred)
		retry_deferred(&pass);
	errno = saved_errno;
}

bool mm_purge_now(const void *addr, size_t len)
{
	struct mm_range bytes = { (uintptr_t)addr, (uintptr_t)addr + len };
	struct pass pass = { mm_purge.in_lookup ? mm_caller() : 0 };
	uintptr_t byte;

	if (!mm_mr_cache_lock())
		return false;
	byte = may_drop(bytes, &pass) ? choose_byte(bytes, &pass) : 0;
	return byte && mm_mr_cache_notify_locked(byte);
}

void mm_purge_init(void)
{
	mm_purge.in_lookup = FI_VERSION_GE(mm_libfabric.version, FI_VERSION(2, 6));
}

int mm_purge_open(struct mm_ranges *ranges, struct memmon **opened)
{
	bool in_lookup = mm_purge.in_lookup;
	const struct memmon_attr attr = { sizeof(attr), .stale = in_lookup ? NULL : on_stale };
	int ret = memmon_open(&attr, opened);

	if (ret)
		return ret;
	subscriptions = ranges;
	client = *opened;
	mm_purge.queued = in_lookup ? memmon_private_start_polling(client) : NULL;
	return 0;
}

void mm_purge_close(void)
{
	/* A callback can be waiting for a lock whose holder waits for the caller's. */
	memmon_private_abandon(client);
	free(deferred.ranges);
	memset(&deferred, 0, sizeof(deferred));
	mm_purge.deferred = 0;
	mm_threads_clear();
}
