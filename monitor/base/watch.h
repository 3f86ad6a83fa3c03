/* SPDX-License-Identifier: BSD-2-Clause */
/* The words for a watch that the watch table and private.h share. */
#pragma once

#include "stats.h"

enum mm_state {
	MM_WATCH_FREE,
	MM_WATCH_LIVE,
	MM_WATCH_STALE,
};

enum mm_pinning {
	MM_UNPINNED,
	MM_WILL_PIN, /* a registration comes next, and fails if the pages are not mapped */
	MM_PINNED, /* registered with a device, and therefore mapped */
};

typedef void mm_observer(enum mm_cause cause, struct mm_range pages);
