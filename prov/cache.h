/* SPDX-License-Identifier: BSD-2-Clause */
/* The monitor as libfabric's registration caches see it. */
#pragma once

#include "provider.h"

extern struct fi_ops_mem_monitor mm_cache_ops;

/* `count` is the most entries that one cache holds. Unless `enabled`, everything is declined. */
void mm_cache_init(struct fid_mem_monitor *self, size_t count, bool enabled);

/* Never calls libfabric again. Returns true if no domain is open. */
bool mm_cache_finish(void);
