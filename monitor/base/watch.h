/* SPDX-License-Identifier: BSD-2-Clause */
/* The words for a watch that the watch table and private.h share. */
#pragma once

#include "stats.h"

enum mm_state {
	MM_WATCH_FREE,
	MM_WATCH_LIVE,
	MM_WATCH_STALE,
	MM_WATCH_NOTIFIED, /* stale, and its client's callback has returned */
};

enum mm_pinning {
	MM_UNPINNED,
	MM_PINNED, /* registered with a device, and therefore mapped */
	MM_PINNED_DONTFORK, /* and MADV_DONTFORK until it is deregistered */
};

typedef void mm_observer(enum mm_cause cause, struct mm_range pages);
