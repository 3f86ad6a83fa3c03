/* SPDX-License-Identifier: BSD-2-Clause */
/* memmon as libfabric's monitor, and the runtimes that import theirs into it. */
#pragma once

#include "provider.h"

/* slot.c: libfabric's one slot for an imported monitor. */

/* `with_imports` routes runtimes' later imports to memmon. */
int mm_slot_take(bool with_imports);
void mm_slot_leave(void);

/* monitor.c */

extern struct fid_mem_monitor mm_monitor;

/*
 * `count` is the most entries that one cache holds. Unless `enabled`, everything is declined.
 * Unless it `notifies`, a stale entry stays registered until it is looked up or evicted.
 */
void mm_monitor_init(size_t count, bool enabled, bool notifies);

/* Has libfabric drop the stale entries now. The caller holds no lock of libfabric's. */
void mm_monitor_progress(void);

/* Never calls libfabric again. Returns true if no domain is open. */
bool mm_monitor_finish(void);

/* purge.c: libfabric's side of the import. */

void mm_purge_init(struct fid_mem_monitor *monitor);

/* Has every cache drop its entries of these bytes, and as few of the client's live ones as it can.
 */
void mm_purge(struct memmon *client, struct mm_range bytes);

/* After this, mm_purge() does nothing. */
void mm_purge_finish(void);

/* Whether exactly one cache uses the monitor; and how many do, which takes system calls. */
bool mm_caches_single(void);
size_t mm_caches_count(void);

/* importers.c: any number of runtimes, each of which takes itself for the only monitor. */

/* Takes the place of the `bind` of libfabric's "mr_cache" object. */
int mm_importers_bind(struct fid *cache, struct fid *bound, uint64_t flags);

/* Has a runtime that holds libfabric's slot itself feed memmon's caches too. */
void mm_importers_adopt(struct fid_mem_monitor *monitor);

/* The importers run while any cache has a use for them. */
void mm_importers_get(void);
void mm_importers_put(void);

/*
 * On success, `generation` tells the importers that were asked from those that came later. A
 * refusal is counted.
 */
int mm_importers_subscribe(const void *addr, size_t len, uint32_t *generation);
int mm_importers_subscribe_again(const void *addr, size_t len, uint32_t generation);
void mm_importers_unsubscribe(const void *addr, size_t len, uint32_t generation);

extern _Atomic unsigned int mm_importers_running;

bool mm_importers_ask(const void *addr, size_t len, uint32_t generation);

/* Takes no lock. */
static inline bool mm_importers_valid(const void *addr, size_t len, uint32_t generation)
{
	return !mm_read_once(&mm_importers_running) || mm_importers_ask(addr, len, generation);
}
