// SPDX-License-Identifier: BSD-2-Clause
/* The CUDA source of a build without the patcher. */
#include "source/source.h"

static void update(struct mm_coverage *coverage, bool first)
{
	enum mm_cuda_mode mode = mm_settings()->cuda;

	if (mode == MM_CUDA_OFF && coverage->cuda_asked)
		mode = MM_CUDA_ON;
	if (mode != MM_CUDA_OFF && mm_settings()->sources)
		mm_stats_source(MM_BY_CUDA, MM_NOT_BUILT, "not in this build");
	else if (first)
		mm_stats_source(MM_BY_CUDA, MM_NOT_CHOSEN, "not chosen");
}

const struct mm_source mm_cuda_source = { .update = update };
