/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What libmemmon exports to the rest of the project, besides the functions in base/. It may change
 * in any release, so its symbol version carries the release's number.
 */
#pragma once

#include "base/base.h"

#pragma GCC visibility push(default)

#include <memmon.h>

/* Counts a registration that shares another's watch, or that the caller has declined itself. */
void memmon_private_count(enum mm_reason reason, const void *addr, size_t len);

/* Waits until each release that has returned to its caller is counted, and told to the observer. */
void memmon_private_drain(void);

/* Says whether any runtime reports its releases. Every watch goes stale. */
void memmon_private_importers(bool any);

/* Whether loading this file would make a process bypassing, and if so, by doing what. */
bool memmon_private_bypasses(const char *path, char *what, size_t size);

/* Whether one of the last few calls of madvise(MADV_DONTFORK) that hooks saw was in the range. */
bool memmon_private_saw_dontfork(struct mm_range range);

/* Says that libibverbs keeps registered pages MADV_DONTFORK. */
void memmon_private_fork_safety(void);

/* memmon_watch() for a caller that knows what has been done to the pages. */
int memmon_private_watch(struct memmon *client, const void *addr, size_t len,
			 enum mm_pinning pinning, struct memmon_watch **watch);

/* Whether the watch is valid as recorded. It looks for no release in flight, and counts no hit. */
bool memmon_private_live(struct memmon_watch *watch);

/* Makes a watch stale, if it is not yet, and has its callback run without the usual delay. */
void memmon_private_expire(struct memmon_watch *watch, enum mm_cause cause);

/* The bytes that a watch was made for. */
struct mm_watched {
	struct mm_range bytes;
	bool live;
};

/*
 * Lists the watches that share a byte with the range: the client's, or with NULL, all that are of
 * registrations. Returns how many there are.
 */
size_t memmon_private_overlaps(struct memmon *client, struct mm_range bytes,
			       struct mm_watched *list, size_t max);

/*
 * Has `observer` told of each range that a source sees released, until the process ends. shmdt()
 * names none, so it is not told of that.
 * It runs where hooks do, and under their rules. Several sources may tell of one release.
 */
void memmon_private_observe(mm_observer *observer);

#pragma GCC visibility pop
