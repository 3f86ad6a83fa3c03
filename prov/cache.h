/* SPDX-License-Identifier: BSD-2-Clause */
/* The monitor as libfabric's registration caches see it. */
#pragma once

#include "provider.h"
#include "ranges.h"

/* cache.c */

extern struct fi_ops_mem_monitor mm_cache_ops;

/* `count` is the most entries that one cache holds. Unless `enabled`, everything is declined. */
void mm_cache_init(struct fid_mem_monitor *self, size_t count, bool enabled);

/* Never calls libfabric again. Returns true if no domain is open. */
bool mm_cache_finish(void);

/* importers.c: any number of runtimes, each of which takes itself for the only monitor. */

/* Takes the place of the `bind` of libfabric's "mr_cache" object. */
int mm_importers_bind(struct fid *cache, struct fid *bound, uint64_t flags);

void mm_importers_start(void);
void mm_importers_stop(void);

/* On success, `generation` tells the importers that were asked from those that came later. */
int mm_importers_subscribe(const void *addr, size_t len, uint32_t *generation);
int mm_importers_subscribe_again(const void *addr, size_t len, uint32_t generation);
void mm_importers_unsubscribe(const void *addr, size_t len, uint32_t generation);

extern _Atomic unsigned int mm_importers_running;

/* Only under libfabric's lock. */
bool mm_importers_valid(const void *addr, size_t len, uint32_t generation);

/* purge.c: has libfabric drop stale entries, at a moment when that is safe. */

/* What a hit reads to learn whether there is anything to purge. */
extern struct mm_purge_state {
	bool in_lookup; /* libfabric 2.6 and later: no other thread may call notify() */
	const _Atomic size_t *queued; /* stale watches that have not been looked at */
	size_t deferred; /* those that could not be purged yet */
} mm_purge;

void mm_purge_init(void);

/* Opens the provider's client. `subscriptions` is only read, under libfabric's lock. */
int mm_purge_open(struct mm_ranges *subscriptions, struct memmon **client);
void mm_purge_close(void);

/* The rest runs under libfabric's lock. */

/* For `in_lookup`: purges what it safely can, but not the entry that libfabric is working on. */
void mm_purge_stale(const void *current, size_t len);

/*
 * For subscribe(): purges a range from every cache, the new entry included, or returns false.
 * Before 2.6, libfabric's lock may be released meanwhile.
 */
bool mm_purge_now(const void *addr, size_t len);

/* threads.c; under libfabric's lock. */

/* The id of the thread that holds libfabric's lock; 0 until the first mm_threads_note_miss(). */
extern const int *mm_caller_id;

static inline __attribute__((no_sanitize_thread)) pid_t mm_caller(void)
{
	return *mm_caller_id;
}

/* These record that the caller has had a miss, holds a range, or has hit one. */
void mm_threads_note_miss(void);
void mm_threads_note_subscriber(struct mm_held *held);
void mm_threads_note_hit(const struct mm_held *held);

/* The one thread that has subscribed to the range; 0 if several have, or share its domain. */
pid_t mm_threads_subscriber(const struct mm_held *held);

/* Whether a new thread has had a miss since then, and so may have been handed that domain. */
bool mm_threads_came_since(const struct mm_held *held);

/* Whether only the caller has had a miss; and whether the kernel shows all others waiting. */
bool mm_threads_alone(void);
bool mm_threads_others_wait(void);

void mm_threads_clear(void);

/* mr_cache.c: calls into libfabric's side of the import, and reads what it does not export. */

void mm_mr_cache_init(struct fid_mem_monitor *self);

/* Right after the import: finds libfabric's lock, and makes it recursive if asked. */
void mm_mr_cache_attach(bool make_recursive);

/* Calls notify() from a thread that does not hold libfabric's lock. */
void mm_mr_cache_notify(uintptr_t addr);

/* Returns once every valid() that libfabric had begun has returned. */
void mm_mr_cache_synchronize(void);

/* After this, the two above do nothing. */
void mm_mr_cache_finish(void);

/* The rest runs under libfabric's lock. */

/* That lock, or NULL if it was not found. */
pthread_mutex_t *mm_mr_cache_lock(void);

/*
 * Calls notify() from within a monitor op, or returns false. Needs mm_mr_cache_lock(). Unless
 * mm_purge.in_lookup, only subscribe() may call it, and the lock may be released meanwhile.
 */
bool mm_mr_cache_notify_locked(uintptr_t addr);

/* Whether exactly one cache uses the monitor. */
bool mm_mr_cache_is_single(void);

/* How many do, which takes system calls. start() calls it too, without the lock. */
size_t mm_mr_cache_count(void);

/* dontfork.c: verbs' fork safety. */

void mm_dontfork_init(void);

/* For a range that was just registered. Returns whether it is now MADV_DONTFORK. */
bool mm_dontfork_ensure(const void *addr, size_t len);
