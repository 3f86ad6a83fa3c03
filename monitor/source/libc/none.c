// SPDX-License-Identifier: BSD-2-Clause
/* For a build without the patcher. */
#include "base/base.h"
#include "hooks.h"

struct mm_sentry mm_hooks_sentry;

void mm_hooks_survey(void)
{
	mm_stats_source(MM_BY_MEMHOOKS, MM_NOT_BUILT, "not in this build");
}

bool mm_hooks_complete(void)
{
	return false;
}
