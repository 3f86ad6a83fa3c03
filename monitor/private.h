/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What libmemmon exports to the rest of the project. It may change in any release, so its symbol
 * version carries the release's number.
 */
#pragma once

#include "base/base.h"

#pragma GCC visibility push(default)

#include <memmon.h>

/* True for the first caller only: a second copy of the provider must not import again. */
bool memmon_private_claim(void);

struct mm_stats *memmon_private_stats(void);

/* Waits until each release that has returned to its caller is counted, and told to the observer. */
void memmon_private_flush(void);

/* Says whether any runtime reports its releases. Every watch goes stale. */
void memmon_private_importers(bool any);

enum mm_pinning {
	MM_UNPINNED,
	MM_PINNED,
	MM_PINNED_HIDDEN, /* from children too, by MADV_DONTFORK, until it is deregistered */
};

/* memmon_watch() for a caller that knows what has been done to the pages. */
int memmon_private_watch(struct memmon *client, const void *addr, size_t len,
			 enum mm_pinning pinning, struct memmon_watch **watch);

/* memmon_valid() that counts no hit. */
bool memmon_private_valid(struct memmon_watch *watch);

/*
 * Has `observer` told of each release that a source sees, watched or not, until the process ends.
 * It runs where hooks do, and under their rules. Several sources may tell of one release.
 */
typedef void mm_observer(enum mm_cause cause, struct mm_range pages);
void memmon_private_observe(mm_observer *observer);

enum mm_state {
	MM_FREE,
	MM_LIVE,
	MM_STALE,
	MM_TOLD, /* stale, and its callback has returned */
};

/* The state as recorded, without looking for releases in flight. */
enum mm_state memmon_private_state(struct memmon_watch *watch);

/* Makes a watch stale, if it is not yet, and has its callback run without the usual delay. */
void memmon_private_expire(struct memmon_watch *watch, enum mm_cause cause);

/* memmon_close() that does not wait for a callback that is running. */
void memmon_private_abandon(struct memmon *client);

#pragma GCC visibility pop
