/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides whether a range can be watched, and by which sources. */
#pragma once

#include "core/core.h"

/* Under the control lock. A refusal is counted by its reason. */
int mm_admit(struct memmon *client, const void *addr, size_t len, enum mm_pinning pinning,
	     struct memmon_watch **watch);
