// SPDX-License-Identifier: BSD-2-Clause
/* Describes a range by the quickest way that this kernel has. */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/ioctl.h>

#include "base/base.h"
#include "sketch.h"

/* PROCMAP_QUERY of Linux 6.11, which most headers lack. */
struct query {
	uint64_t size, flags, addr;
	uint64_t start, end, permissions, page_size, offset, inode;
	uint32_t device_major, device_minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY _IOWR('f', 17, struct query)
#define QUERY_EXECUTABLE 4

static struct mm_fd maps;
static bool no_query;

static int query(uintptr_t addr, struct mm_mapping *mapping)
{
	char name[96] = "";
	struct query q = {
		.size = sizeof(q), .addr = addr, .name_size = sizeof(name), .name = (uintptr_t)name
	};
	long ret = mm_syscall(SYS_ioctl, maps.fd, QUERY, &q);

	if (ret == -ENAMETOOLONG) {
		/* So long a name is that of a file, or a label that the inode tells from one. */
		q = (struct query){ .size = sizeof(q), .addr = addr };
		name[0] = '\0';
		ret = mm_syscall(SYS_ioctl, maps.fd, QUERY, &q);
	}
	if (ret == -ENOENT)
		return -EFAULT;
	if (ret) {
		/* The program may have closed the descriptor; the next caller opens another. */
		mm_fd_close(&maps);
		return -ENOTTY;
	}
	mm_tools_defined(name, q.name_size);
	*mapping = (struct mm_mapping){ .range = { q.start, q.end },
					.offset = q.offset,
					.inode = q.inode,
					.device_major = q.device_major,
					.page_size = q.page_size };
	mapping->kind = mm_maps_kind(mapping, name) |
			(q.permissions & QUERY_EXECUTABLE ? MM_EXECUTABLE : 0);
	return 0;
}

bool mm_maps_quick(void)
{
	struct mm_mapping own;

	if (no_query || maps.fd)
		return !no_query;
	if (mm_fd_adopt(&maps,
			mm_syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC)))
		return false;
	no_query = query((uintptr_t)&own, &own);
	return !no_query;
}

void mm_maps_close(void)
{
	mm_fd_close(&maps);
	no_query = false;
	mm_sketch_discard();
}

struct walk {
	struct mm_region *region;
	struct mm_mapping last;
	uintptr_t reached;
};

/* Takes in the mappings in rising order. Returns false at the end of the range or at a hole. */
static bool step(const struct mm_mapping *mapping, void *arg)
{
	struct walk *walk = arg;
	struct mm_region *region = walk->region;
	struct mm_range whole = mapping->range;

	if (whole.end <= walk->reached)
		return true;
	if (whole.start > walk->reached)
		return false;
	if (!region->kind)
		region->bounds.start = whole.start;
	region->bounds.end = whole.end;
	region->kind |= mapping->kind;
	if (mapping->kind & MM_SEGMENT)
		region->attached_at = mm_min(region->attached_at,
					     whole.start - mm_min(mapping->offset, whole.start));
	/* A huge page is released, and registered, only as a whole. */
	if (mapping->page_size > mm_page_size)
		whole = mm_range_clip(whole, mm_range_round(region->pages.start,
							    mm_range_len(region->pages),
							    mapping->page_size));
	if (mapping->page_size > mm_page_size || (mapping->kind & MM_HUGE))
		region->pages = (struct mm_range){ mm_min(region->pages.start, whole.start),
						   mm_max(region->pages.end, whole.end) };
	walk->last = *mapping;
	walk->reached = mapping->range.end;
	return walk->reached < region->pages.end;
}

static struct walk begin(struct mm_range pages, struct mm_region *region)
{
	*region = (struct mm_region){ .pages = pages, .attached_at = UINTPTR_MAX };
	return (struct walk){ .region = region, .reached = pages.start };
}

static int describe(struct mm_range pages, bool may_guess, struct mm_region *region,
		    struct mm_mapping *last)
{
	struct walk walk = begin(pages, region);
	struct mm_mapping mapping;
	int ret = -ENOTTY;

	if (mm_maps_quick())
		while (!(ret = query(walk.reached, &mapping)) && step(&mapping, &walk))
			;
	if (ret == -ENOTTY) {
		walk = begin(pages, region);
		ret = 0;
		if (may_guess && mm_sketch_guess(pages, &mapping, &region->guessed))
			step(&mapping, &walk);
		else
			ret = mm_maps_scan(step, &walk);
	}
	*last = walk.last;
	return ret ?: walk.reached < pages.end ? -EFAULT : 0;
}

int mm_maps_describe(struct mm_range pages, bool may_guess, struct mm_region *region)
{
	struct mm_mapping last;

	return describe(pages, may_guess, region, &last);
}

int mm_maps_find(uintptr_t addr, struct mm_mapping *mapping)
{
	struct mm_region region;

	return describe(mm_pages(addr, 1), false, &region, mapping);
}

size_t mm_maps_huge_page(void)
{
	static size_t size = 1;

	if (size == 1)
		size = mm_read_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", 0);
	return size;
}

static int overlaps_object(struct dl_phdr_info *object, size_t size, void *range)
{
	/* Only the program itself has no name, and it stays. */
	for (size_t i = 0; object->dlpi_name[0] && i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    mm_range_overlaps(
			    mm_pages(object->dlpi_addr + segment->p_vaddr, segment->p_memsz),
			    *(struct mm_range *)range))
			return 1;
	}
	return 0;
}

bool mm_maps_in_library(struct mm_range range)
{
	return dl_iterate_phdr(overlaps_object, &range);
}
