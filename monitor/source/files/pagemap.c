// SPDX-License-Identifier: BSD-2-Clause
/* Asks /proc/self/pagemap whether pages are mapped, in one system call. */
#include <sys/ioctl.h>

#include "files.h"

/* struct pm_scan_arg and struct page_region of Linux 6.7, which most headers lack. */
struct scan {
	uint64_t size, flags, start, end, walk_end, regions, max_regions, max_pages;
	uint64_t inverted, all_of, any_of, returned;
};

struct region {
	uint64_t start, end, categories;
};

#define SCAN _IOWR('f', 16, struct scan)
#define SCAN_PRESENT 8
#define ENTRY_PRESENT (UINT64_C(1) << 63)

static struct mm_fd pagemap;
static _Atomic bool can_scan;

static bool scan(struct mm_range pages)
{
	struct region found = { 0 };
	struct scan request = { .size = sizeof(request),
				.start = pages.start,
				.end = pages.end,
				.regions = (uintptr_t)&found,
				.max_regions = 1,
				.all_of = SCAN_PRESENT,
				.returned = SCAN_PRESENT };

	return mm_syscall(SYS_ioctl, pagemap.fd, SCAN, &request) == 1 &&
	       found.start == pages.start && found.end == pages.end;
}

static bool read_entries(struct mm_range pages)
{
	uint64_t entries[256] = { 0 }; /* one for each page */

	for (size_t at = pages.start / mm_page_size, end = pages.end / mm_page_size; at < end;) {
		size_t count = mm_min(end - at, MM_COUNT(entries)), size = count * sizeof(*entries);

		if (mm_syscall(SYS_pread64, pagemap.fd, entries, size, at * sizeof(*entries)) !=
		    (long)size)
			return false;
		for (size_t i = 0; i < count; i++)
			if (!(entries[i] & ENTRY_PRESENT))
				return false;
		at += count;
	}
	return true;
}

/* Any descriptor can be read, but only a pagemap answers PAGEMAP_SCAN. */
bool mm_pagemap_present(struct mm_range pages)
{
	return can_scan ? pagemap.fd && scan(pages) : mm_fd_ours(&pagemap) && read_entries(pages);
}

bool mm_pagemap_open(void)
{
	struct mm_range written = mm_pages((uintptr_t)&pagemap.fd, 1);

	if (mm_fd_ours(&pagemap))
		return true;
	pagemap.fd = 0;
	if (mm_fd_adopt(&pagemap, mm_syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap",
					     O_RDONLY | O_CLOEXEC)))
		return false;
	can_scan = scan(written);
	/* A sandbox may have put another file in its place. */
	if (!mm_pagemap_present(written))
		mm_pagemap_close();
	return pagemap.fd;
}

void mm_pagemap_close(void)
{
	mm_fd_close(&pagemap);
}
