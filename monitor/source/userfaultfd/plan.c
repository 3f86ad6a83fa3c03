// SPDX-License-Identifier: BSD-2-Clause
/* Chooses what to register for a buffer, so that the split does the least harm. */
#include <sys/auxv.h>

#include "uffd.h"

/* Less than the kernel's stack_guard_gap, in which nothing else is mapped. */
#define STACK_MARGIN (256UL << 10)

/* The main stack reaches from `top` down to `lowest` or further, but never below `floor`. */
static struct {
	uintptr_t floor, lowest, top;
} stack;

static bool is_mapped(uintptr_t start, uintptr_t end)
{
	return !mm_syscall(SYS_msync, start, end - start, 0);
}

/* The kernel puts the AT_RANDOM bytes on the main stack. */
static bool find_stack(const struct mm_mapping *mapping, void *unused)
{
	/* The pieces of a stack that is split already have no gap between them. */
	if (mapping->range.start != stack.top)
		stack.floor = stack.top;
	stack.top = mapping->range.end;
	if (stack.top <= getauxval(AT_RANDOM))
		return true;
	stack.lowest = mapping->range.start;
	return false;
}

/* Returns the main stack, with a margin for what it grows meanwhile, if the pages lie in it. */
static struct mm_range stack_around(struct mm_range pages)
{
	uintptr_t hole;

	if (!stack.lowest) {
		stack.floor = stack.top = 0;
		mm_vma_scan(find_stack, NULL);
	}
	if (!stack.lowest || pages.start < stack.floor || pages.end > stack.top ||
	    (pages.start < stack.lowest && !is_mapped(pages.start, stack.lowest)))
		return (struct mm_range){ 0, 0 };
	/* If the stack has grown, bisect for the hole below it. */
	hole = is_mapped(stack.lowest - mm_page_size, stack.lowest) ? stack.floor : stack.lowest;
	while (stack.lowest - hole > mm_page_size) {
		uintptr_t middle = mm_pages(hole + (stack.lowest - hole) / 2, 1).start;

		*(is_mapped(middle, stack.lowest) ? &stack.lowest : &hole) = middle;
	}
	return (struct mm_range){ stack.lowest - STACK_MARGIN, stack.top };
}

/* Whether a transparent huge page can be what lies in this aligned block of a region's edge. */
static bool may_be_huge(const struct mm_region *region, struct mm_range block)
{
	unsigned char resident[512] = { 0 };
	size_t len = mm_min(mm_range_len(block), sizeof(resident) * mm_page_size);

	if (!region->guessed)
		return block.start >= region->bounds.start && block.end <= region->bounds.end;
	if (mm_vma_cache_overlaps(block) || mm_syscall(SYS_mincore, block.start, len, resident))
		return false;
	for (size_t i = 0; i < len / mm_page_size; i++)
		if (!(resident[i] & 1))
			return false;
	return true;
}

/* The pages, widened so that no transparent huge page is cut in two. */
static struct mm_range around_huge_pages(const struct mm_region *region)
{
	struct mm_range range = region->pages, first, last;
	size_t huge = mm_vma_huge_page();

	if (!huge)
		return range;
	first = mm_range_round(range.start, 1, huge);
	last = mm_range_round(range.end - 1, 1, huge);
	if (first.start == last.start)
		return may_be_huge(region, first) ? first : range;
	return (struct mm_range){ may_be_huge(region, first) ? first.start : range.start,
				  may_be_huge(region, last) ? last.end : range.end };
}

/*
 * Without hooks, mremap() would fail on a split mapping, so whole ones are registered. New memory
 * merges with a mapping only if both are registered or neither is. So the reservation into which a
 * thread's heap grows is included, and the page at which brk() grows the main heap is left out.
 */
static struct mm_range whole_mappings(const struct mm_region *region)
{
	struct mm_range range = region->bounds;
	struct mm_mapping next;

	if (region->guessed || !(region->kind & MM_PRIVATE))
		return range;
	if (range.end == mm_pages(0, (size_t)mm_syscall(SYS_brk, 0)).end)
		range.end = mm_max(range.end - mm_page_size, region->pages.end);
	else if (!mm_vma_find(range.end, &next) && next.kind == MM_PRIVATE && next.no_access)
		range.end = next.range.end;
	return range;
}

struct mm_uffd_plan mm_uffd_plan(const struct mm_request *request, enum mm_allowance allowance)
{
	const struct mm_region *region = &request->region;
	/* libc takes the main stack for one mapping, and the loader changes it as one. */
	struct mm_range main_stack = stack_around(region->pages);

	if (!mm_range_empty(main_stack))
		return (struct mm_uffd_plan){ main_stack, MM_UNTRACKED };
	if (!request->coverage.hooks)
		return (struct mm_uffd_plan){ whole_mappings(region), MM_UNTRACKED };
	if (region->kind & (MM_HUGE | MM_FILE))
		return (struct mm_uffd_plan){ region->bounds, MM_WHOLE };
	return (struct mm_uffd_plan){ allowance == MM_ANY_RANGE ? around_huge_pages(region)
								: region->bounds,
				      MM_PART };
}
