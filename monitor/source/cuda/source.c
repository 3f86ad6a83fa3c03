// SPDX-License-Identifier: BSD-2-Clause
/* The CUDA source's ops table. Its admit() also runs while the source is off. */
#include "cuda.h"

static void update(struct mm_coverage *coverage, bool first)
{
	const struct mm_settings *settings = mm_settings();
	static bool covered;
	bool was_covered = covered;

	if (!settings->sources || !(settings->cuda || coverage->cuda_asked)) {
		if (first)
			mm_stats_source(MM_BY_CUDA, MM_NOT_CHOSEN, "not chosen");
		return;
	}
	covered = mm_cuda_patch(first || coverage->patches_changed);
	if (was_covered && !covered)
		mm_table_flush(MM_BY_FLUSH, "CUDA's frees are no longer seen");
	coverage->cuda = covered;
}

const struct mm_source mm_cuda_source = { .update = update, .admit = mm_cuda_admit };
