// SPDX-License-Identifier: BSD-2-Clause
/* Takes the place of patches.c in a build without the patcher. */
#include "cuda.h"

bool mm_cuda_patch(bool anew)
{
	if (anew)
		mm_stats_source(MM_BY_CUDA, MM_NOT_BUILT, "not in this build");
	return false;
}
