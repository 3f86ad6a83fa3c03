// SPDX-License-Identifier: BSD-2-Clause
/* Says what kinds of memory a range holds, over all of its mappings. */
#include <errno.h>

#include "vma.h"

/* Whether another process may have mapped these pages of an anonymous mapping too. */
static bool is_reachable(const struct mm_mapping *mapping, struct mm_range pages,
			 enum mm_trust trust)
{
	struct mm_mapping entry;

	if (!(mapping->kind & MM_SHARED) && !((mapping->kind & MM_HUGE) && mapping->shared))
		return false;
	return trust < MM_TRUST_CACHE || !mm_vma_cache_first(pages, &entry) ||
	       !mm_range_contains(mm_range_clip(entry.range, entry.own), pages);
}

/* Takes in the next mapping, in rising order. */
static void add(struct mm_region *region, const struct mm_mapping *mapping)
{
	unsigned int kind = mapping->kind & MM_FILE ? mm_object_kind(mapping) : mapping->kind;
	struct mm_range whole = mapping->range;

	region->several = region->kind;
	if (!region->kind)
		region->bounds.start = whole.start;
	region->bounds.end = whole.end;
	if ((kind & (MM_PROGRAM_DATA | MM_LIBRARY_DATA)) && !(region->kind & MM_PRIVATE))
		region->data_end = whole.end;
	region->kind |= kind;
	/* A huge page is released, and registered with userfaultfd, only as a whole. */
	if (mapping->page_size > mm_page_size)
		whole = mm_range_clip(whole, mm_range_round(region->pages.start,
							    mm_range_len(region->pages),
							    mapping->page_size));
	if (mapping->page_size > mm_page_size || (mapping->kind & MM_HUGE))
		region->pages = (struct mm_range){ mm_min(region->pages.start, whole.start),
						   mm_max(region->pages.end, whole.end) };
}

int mm_vma_describe(struct mm_range pages, enum mm_trust trust, struct mm_region *region)
{
	/* Most misses of a plain process. */
	if (trust == MM_TRUST_CACHE_MAPPED && !mm_vma_cache_overlaps(pages)) {
		*region = (struct mm_region){ pages, pages, .kind = MM_PRIVATE, .guessed = true };
		return 0;
	}
	*region = (struct mm_region){ pages };
	for (struct mm_range rest = pages; !mm_range_empty(rest);) {
		struct mm_mapping mapping;
		int ret = mm_vma_look_up(rest, trust, &mapping, &region->guessed);

		if (ret)
			return ret;
		add(region, &mapping);
		if (is_reachable(&mapping, mm_range_clip(rest, mapping.range), trust))
			region->kind |= MM_REACHABLE;
		rest.start = mapping.range.end;
	}
	/* msync() without flags does nothing, but fails if a page is unmapped. */
	if (region->guessed && trust != MM_TRUST_CACHE_MAPPED &&
	    mm_syscall(SYS_msync, pages.start, mm_range_len(pages), 0))
		return -EFAULT;
	return 0;
}

size_t mm_vma_huge_page(void)
{
	static size_t size = 1;

	if (size == 1)
		size = mm_read_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", 0);
	return size;
}
