/* SPDX-License-Identifier: BSD-2-Clause */
/* What kind of memory lies at an address. */
#pragma once

#include "base/base.h"

/* A mask, since a range can span several mappings. */
enum mm_kind {
	MM_PRIVATE = 1 << 0, /* anonymous */
	MM_SHARED = 1 << 1, /* anonymous */
	MM_HUGE = 1 << 2, /* anonymous, from hugetlbfs */
	MM_SEGMENT = 1 << 3, /* System V */
	MM_FILE = 1 << 4,
	MM_NVIDIA = 1 << 5, /* pinned by the GPU's driver */
	MM_EXECUTABLE = 1 << 6,
};

struct mm_mapping {
	struct mm_range range;
	uint64_t offset, inode;
	unsigned int device_major;
	unsigned int kind;
	size_t page_size; /* 0 if unknown */
};

struct mm_region {
	struct mm_range pages; /* widened to whole huge pages */
	struct mm_range bounds; /* of the mappings that hold them; if guessed, at least not wider */
	unsigned int kind;
	uintptr_t attached_at; /* no System V segment of it was attached below this */
	bool guessed; /* private memory, as far as the hooks have seen */
};

/* Pure. */
unsigned int mm_maps_kind(const struct mm_mapping *mapping, const char *name);
bool mm_maps_parse(const char *line, struct mm_mapping *mapping);

/* Reads /proc/self/maps until `visit` returns false. */
int mm_maps_scan(bool (*visit)(const struct mm_mapping *mapping, void *arg), void *arg);
size_t mm_maps_count(void);

/* The rest runs under the control lock. */

/* -EFAULT if a page is unmapped. A guess is allowed only while hooks see every mmap(). */
int mm_maps_describe(struct mm_range pages, bool may_guess, struct mm_region *region);
int mm_maps_find(uintptr_t addr, struct mm_mapping *mapping);
bool mm_maps_quick(void);
void mm_maps_close(void);

/* The size of a transparent huge page, or 0 if there are none. */
size_t mm_maps_huge_page(void);

/* Whether a library that the loader may unmap overlaps the range. */
bool mm_maps_in_library(struct mm_range range);
