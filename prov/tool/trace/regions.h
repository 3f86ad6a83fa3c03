/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include "call.h"

/* Ends a call that registers. `pins` if the range is ordinary memory, and not paged on demand. */
struct ibv_mr *mm_region_made(struct mm_traced *call, const struct ibv_pd *pd, struct ibv_mr *mr,
			      const void *addr, size_t len, bool pins);
