/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files in this folder share. */
#pragma once

#include "private.h"
#include "source/source.h"

/* notifier.c */

/* Under the control lock. A stopped thread ends by itself, unless it is started again first. */
int mm_notifier_start(void);
void mm_notifier_stop(void);
void mm_notifier_reset(void);

/* The rest runs without it. */

/* The work of memmon_progress() and memmon_flush(). */
void mm_notifier_progress(struct memmon *client);
int mm_notifier_flush(struct mm_range pages);

/* Has the callbacks that are queued run without the usual delay. */
void mm_notifier_hurry(void);

/* Waits until no callback of this client runs, unless the caller is that callback. */
void mm_notifier_wait(struct memmon *client);

/*
 * Before a fork, so that the child does not inherit a lock that a callback held. Clients with
 * MEMMON_PIN get their callbacks first: the child then has the pages that verbs' fork safety would
 * hide from it, and none of its parent's closed registrations to destroy.
 */
void mm_notifier_drain(void);

/* users.c: lets the process end with the program's last thread. */

/* Under the control lock: counts the calling thread, unless it has excluded itself. */
void mm_users_add(void);
void mm_users_exclude(void);

/*
 * Once none is left, the notifier must ask from time to time whether the main thread has ended
 * too. If so, every watch goes stale, and memmon's threads are stopped.
 */
bool mm_users_are_gone(void);
bool mm_users_outlived(void (*stop_notifier)(void));

/* sources.c; under the control lock. */

extern const struct mm_source *const mm_sources[MM_SOURCES];

/* The sources start with the first client, and stop with the last. */
void mm_sources_get(bool cuda);
void mm_sources_put(void);

/* Starts or repairs the sources, and says what they cover. */
void mm_sources_update(struct mm_coverage *coverage, bool for_watch);

/* Tells the user why nothing is cached, once for each reason. */
void mm_sources_explain(const struct mm_coverage *coverage, enum mm_reason reason);

/* In a forked child. */
void mm_sources_reset(void);

/* fork.c */

/*
 * The control lock orders clients' opening and closing, the sources' starting and stopping, and
 * new watches. In a forked child, taking it begins a new generation. Fails only without memory.
 */
int mm_control_lock(void);
void mm_control_unlock(void);

/* admit.c; under the control lock. Returns MM_ACCEPTED, or the reason, which it has counted. */
enum mm_reason mm_admit(struct memmon *client, const void *addr, size_t len,
			enum mm_pinning pinning, struct memmon_watch **watch);
