// SPDX-License-Identifier: BSD-2-Clause
/* The CUDA source's ops table. Its admit() also runs while the source is off. */
#include "cuda.h"

/* What the last update() found. */
static struct {
	unsigned long long load_count;
	enum mm_cuda_mode mode;
	bool covered;
} last;

static enum mm_cuda_mode chosen_mode(const struct mm_coverage *coverage)
{
	if (!mm_settings()->sources)
		return MM_CUDA_OFF;
	if (mm_settings()->cuda == MM_CUDA_OFF && coverage->cuda_asked)
		return MM_CUDA_ON;
	return mm_settings()->cuda;
}

static void refresh(enum mm_cuda_mode mode, bool patches_changed)
{
	bool was_covered = last.covered;

	mm_cuda_find_vendors();
	if (mode == MM_CUDA_OFF)
		mm_stats_source(MM_BY_CUDA, MM_NOT_CHOSEN, "not chosen");
	last.mode = mode;
	last.covered = mode != MM_CUDA_OFF && mm_cuda_patch(mode, patches_changed);
	if (was_covered && !last.covered)
		mm_table_flush(MM_BY_FLUSH, "CUDA's frees are no longer seen");
}

static void update(struct mm_coverage *coverage, bool first)
{
	unsigned long long load_count = mm_cuda_load_count();
	enum mm_cuda_mode mode = chosen_mode(coverage);

	if (first || load_count != last.load_count || mode != last.mode ||
	    coverage->patches_changed)
		refresh(mode, coverage->patches_changed);
	last.load_count = load_count;
	coverage->cuda = last.covered;
}

const struct mm_source mm_cuda_source = { .update = update, .admit = mm_cuda_admit };
