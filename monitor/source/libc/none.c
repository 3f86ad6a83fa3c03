// SPDX-License-Identifier: BSD-2-Clause
/* The memhooks source of a build without the patcher. */
#include "source/source.h"

bool mm_libc_saw_dontfork(struct mm_range range)
{
	return false;
}

bool mm_libc_file_bypasses(const char *path, char *what, size_t size)
{
	return false;
}

static void update(struct mm_coverage *coverage, bool first)
{
	if (first && mm_source_chosen(MM_BY_MEMHOOKS))
		mm_stats_source(MM_BY_MEMHOOKS, MM_NOT_BUILT, "not in this build");
	else if (first)
		mm_stats_source(MM_BY_MEMHOOKS, MM_NOT_CHOSEN, "not chosen");
}

const struct mm_source mm_memhooks_source = { .update = update };
