/* SPDX-License-Identifier: BSD-2-Clause */
/* The memhooks source: libc's calls are seen just before they enter the kernel. */
#pragma once

#include "patch/check.h"

extern struct mm_sentry mm_hooks_sentry;

/*
 * Under the control lock. Patches each function that nobody owns, tests that the calls of all of
 * them arrive, and records the outcome in the statistics.
 */
void mm_hooks_survey(void);

/* Whether the last survey saw every function. If not, the hooks work on but are not relied on. */
bool mm_hooks_complete(void);

/* Whether libc has been written to since, so that releases may have been missed. */
static inline bool mm_hooks_changed(void)
{
	return mm_sentry_alarmed(&mm_hooks_sentry);
}
