/* SPDX-License-Identifier: BSD-2-Clause */
/* The import source: any number of runtimes, each of which takes itself for the only monitor. */
#pragma once

#include "provider.h"

/* Takes the place of the `bind` of libfabric's "mr_cache" object. */
int mm_importers_bind(struct fid *cache, struct fid *bound, uint64_t flags);

void mm_importers_start(void);
void mm_importers_stop(void);

/* The rest runs under libfabric's lock. */

/* On success, `era` tells the importers that were asked from those that came later. */
int mm_importers_subscribe(const void *addr, size_t len, uint32_t *era);
void mm_importers_unsubscribe(const void *addr, size_t len, uint32_t era);
bool mm_importers_ask(const void *addr, size_t len, uint32_t era);

extern _Atomic unsigned int mm_importers_running;

static inline bool mm_importers_valid(const void *addr, size_t len, uint32_t era)
{
	return !mm_importers_running || mm_importers_ask(addr, len, era);
}
