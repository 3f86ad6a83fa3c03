// SPDX-License-Identifier: BSD-2-Clause
/*
 * Registering splits a mapping, and its pieces merge again only if they share an anon_vma, which a
 * mapping gets with its first page. What is remembered here is only a hint: at worst, a piece
 * stays.
 */
#include <linux/futex.h>

#include "uffd.h"

struct hint {
	_Atomic uintptr_t start, end;
};

/* The newest private mapping; and mappings that are known to have their anon_vma. */
static struct hint newest, primed[8];

static struct mm_range range_of(struct hint *hint)
{
	return (struct mm_range){ mm_read_once(&hint->start), mm_read_once(&hint->end) };
}

static void remember(struct hint *hint, struct mm_range range)
{
	mm_write_once(&hint->start, range.start);
	mm_write_once(&hint->end, range.end);
}

/* FUTEX_WAKE_OP adds zero to a word, or fails if it may not. */
bool mm_uffd_fault_in(uintptr_t page)
{
	uint32_t nobody = 0;

	return mm_syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
			  FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

void mm_uffd_prime(const struct mm_region *region, struct mm_range pages)
{
	static size_t turn;
	bool done;

	/* A buffer that is a whole new mapping, as malloc()'s large ones are, is no piece. */
	if (pages.start == mm_read_once(&newest.start) && pages.end == mm_read_once(&newest.end))
		return;
	for (size_t i = 0; i < MM_COUNT(primed); i++)
		if (mm_range_contains(range_of(&primed[i]), pages))
			return;
	done = mm_uffd_fault_in(pages.start);
	if (region->several || region->guessed)
		mm_uffd_fault_in(pages.end - mm_page_size);
	else if (done)
		remember(&primed[turn++ % MM_COUNT(primed)], region->bounds);
}

/* Registering one page joins it to its neighbour; unregistering it leaves it the anon_vma. */
static void share_anon_vma(uintptr_t address, uintptr_t neighbour)
{
	struct mm_range page = mm_pages(address, 1);

	if (!mm_tree_may_overlap(&mm_uffd_ranges, mm_pages(neighbour, 1)) || !mm_table_timedlock())
		return;
	if (!mm_tree_first(&mm_uffd_ranges, page) && !mm_tree_first(&mm_table.live, page) &&
	    !mm_uffd_register(page))
		mm_uffd_unregister(page);
	mm_table_unlock();
}

/*
 * New memory beside a registered range is a mapping of its own. Once its first page fault has
 * given it an anon_vma of its own, the two never merge, and a growing heap would leak mappings.
 * That cannot be prevented for an inline mmap(), or after MAP_POPULATE has made the first fault.
 */
void mm_uffd_mapped(const struct mm_new_mapping *mapping)
{
	struct mm_range range = mapping->range;

	if ((mapping->flags & (MAP_TYPE | MAP_ANONYMOUS)) != (MAP_PRIVATE | MAP_ANONYMOUS) ||
	    !(mapping->protection & PROT_WRITE) || mm_range_empty(range))
		return;
	remember(&newest, range);
	for (size_t i = 0; i < MM_COUNT(primed); i++)
		if (mm_range_overlaps(range_of(&primed[i]), range))
			remember(&primed[i], (struct mm_range){ 0, 0 });
	share_anon_vma(range.start, range.start - 1);
	share_anon_vma(range.end - mm_page_size, range.end);
}
