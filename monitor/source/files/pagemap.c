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

/* In entries of 8 bytes, one for each page. */
#define STACK_ENTRIES 128
#define BUFFER_ENTRIES (1UL << 18)

static struct mm_fd pagemap;
static _Atomic bool can_scan;

/* For long ranges on kernels without PAGEMAP_SCAN. A reader takes it, and leaves NULL meanwhile. */
static uint64_t *_Atomic buffer;
static bool has_buffer;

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

static bool read_entries(struct mm_range pages, uint64_t *entries, size_t room)
{
	for (size_t at = pages.start / mm_page_size, end = pages.end / mm_page_size; at < end;) {
		size_t count = mm_min(end - at, room), size = count * sizeof(*entries);

		if (mm_syscall(SYS_pread64, pagemap.fd, entries, size, at * sizeof(*entries)) !=
		    (long)size)
			return false;
		mm_tools_defined(entries, size);
		for (size_t i = 0; i < count; i++)
			if (!(entries[i] & ENTRY_PRESENT))
				return false;
		at += count;
	}
	return true;
}

static bool read_present(struct mm_range pages)
{
	uint64_t few[STACK_ENTRIES] = { 0 }, *many = NULL;
	bool present;

	if (mm_range_len(pages) > STACK_ENTRIES * mm_page_size)
		many = atomic_exchange(&buffer, NULL);
	if (!many)
		return read_entries(pages, few, STACK_ENTRIES);
	present = read_entries(pages, many, BUFFER_ENTRIES);
	buffer = many;
	return present;
}

bool mm_pagemap_present(struct mm_range pages)
{
	return pagemap.fd && (can_scan ? scan(pages) : read_present(pages));
}

bool mm_pagemap_open(size_t len)
{
	if (!mm_fd_ours(&pagemap)) {
		pagemap.fd = 0;
		if (mm_fd_adopt(&pagemap, mm_syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap",
						     O_RDONLY | O_CLOEXEC)))
			return false;
		/* mm_fd_adopt() has just written to this page. */
		can_scan = scan(mm_pages((uintptr_t)&pagemap.fd, 1));
	}
	if (!can_scan && !has_buffer && len > STACK_ENTRIES * mm_page_size) {
		uint64_t *fresh = mm_map(BUFFER_ENTRIES * sizeof(*fresh));

		has_buffer = fresh;
		buffer = fresh;
	}
	return true;
}

void mm_pagemap_close(void)
{
	mm_fd_close(&pagemap);
}
