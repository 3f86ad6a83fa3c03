// SPDX-License-Identifier: BSD-2-Clause
/* MADV_DONTFORK, which verbs' fork safety gives each registered page, and which splits mappings. */
#include "libc.h"

/* The latest calls of madvise(MADV_DONTFORK). A torn entry is no worse than a lost one. */
static struct {
	_Atomic uintptr_t start, end;
} dontforks[8];

bool mm_libc_saw_dontfork(struct mm_range range)
{
	for (size_t i = 0; i < MM_COUNT(dontforks); i++)
		if (mm_range_overlaps(range, (struct mm_range){ mm_read_once(&dontforks[i].start),
								mm_read_once(&dontforks[i].end) }))
			return true;
	return false;
}

void mm_dontfork_note(struct mm_range pages)
{
	static _Atomic size_t count;
	size_t i = count++ % MM_COUNT(dontforks);

	dontforks[i].end = 0;
	dontforks[i].start = pages.start;
	dontforks[i].end = pages.end;
}

struct dofork {
	struct mm_range pages;
	bool any;
};

/* A stale watch counts too: libfabric deregisters only at its next lookup. */
static void apply_dofork(struct memmon_watch *watch, struct mm_range pages, void *arg)
{
	struct dofork *dofork = arg;

	if (!mm_table.fork_safety || watch->pinning == MM_UNPINNED)
		return;
	pages = mm_range_clip(pages, dofork->pages);
	mm_syscall(SYS_madvise, pages.start, mm_range_len(pages), MADV_DOFORK);
	dofork->any = true;
}

bool mm_dontfork_undo(struct mm_range pages)
{
	struct dofork dofork = { pages };

	if (!mm_table_timedlock())
		return false;
	mm_table_each(pages, apply_dofork, &dofork);
	mm_table_unlock();
	return dofork.any;
}
