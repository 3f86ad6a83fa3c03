// SPDX-License-Identifier: BSD-2-Clause
/* For a build without the patcher. */
#include "cuda.h"

struct mm_sentry mm_cuda_sentry;

bool mm_cuda_survey(enum mm_cuda_mode mode)
{
	if (mode != MM_CUDA_OFF)
		mm_stats_source(MM_BY_CUDA, MM_NOT_BUILT, "not in this build");
	return false;
}
