/* SPDX-License-Identifier: BSD-2-Clause */
/* What kind of memory lies at an address. */
#pragma once

#include <errno.h>

#include "base/base.h"

struct mm_mapping {
	struct mm_range range;
	uint64_t offset, inode;
	unsigned int device_major, device_minor;
	unsigned int kind; /* enum mm_kind */
	size_t page_size; /* 0 if unknown */
	struct mm_range
		own; /* a hook has seen this mapped anonymously, and no fork has come since */
	bool shared; /* MAP_SHARED */
	bool no_access; /* PROT_NONE; false if unknown */
	const char *name; /* only during a visit of mm_vma_scan() */
};

/* The mappings behind a range, taken together. */
struct mm_region {
	struct mm_range pages; /* widened to whole huge pages */
	struct mm_range bounds; /* of the mappings that hold them; if guessed, at least not wider */
	uintptr_t data_end; /* of the static data from a file with which the range begins; or 0 */
	unsigned int kind;
	bool several; /* mappings hold the pages */
	bool guessed; /* some of it is MM_PRIVATE only because the VMA cache has no entry */
};

/* How far the VMA cache may stand in for the kernel. */
enum mm_trust {
	MM_ASK_KERNEL,
	MM_MAY_GUESS, /* without PROCMAP_QUERY; hooks see libc's calls, but code bypasses them */
	MM_TRUST_CACHE, /* hooks see every call that maps */
	MM_TRUST_CACHE_MAPPED, /* and the caller knows that the range is mapped */
};

/* What the kernel calls the file behind shared anonymous memory. */
#define MM_SHARED_NAME "/dev/zero (deleted)"

/* parse.c; pure. */
unsigned int mm_vma_kind(const struct mm_mapping *mapping, const char *name);
bool mm_vma_parse(const char *line, struct mm_mapping *mapping);

/* procfs.c: reads /proc/self/maps until `visit` returns false. */
int mm_vma_scan(bool (*visit)(const struct mm_mapping *mapping, void *arg), void *arg);
size_t mm_vma_count(void);

/* describe.c and lookup.c; under the control lock. These return -EFAULT for an unmapped page. */
int mm_vma_describe(struct mm_range pages, enum mm_trust trust, struct mm_region *region);
int mm_vma_find(uintptr_t addr, struct mm_mapping *mapping);

/* The mapping at the start of `rest`. Sets `guessed` if the VMA cache only has no entry there. */
int mm_vma_look_up(struct mm_range rest, enum mm_trust trust, struct mm_mapping *mapping,
		   bool *guessed);

/* The reason to decline a range for which one of them has failed. */
static inline enum mm_reason mm_vma_reason(int error)
{
	return error == -EFAULT ? MM_UNMAPPED : MM_NO_RESOURCES;
}

/* mm_vma_find() from /proc/self/maps alone, which is slow but owes nothing to the VMA cache. */
int mm_vma_read(uintptr_t addr, struct mm_mapping *mapping);

/* Whether the kernel has PROCMAP_QUERY (Linux 6.11). */
bool mm_vma_can_query(void);
void mm_vma_close(void);

/* The path of a file's mapping, as /proc/self/map_files has it. Returns false if it has none. */
bool mm_vma_path(struct mm_range mapping, char *path, size_t size);

/* The size of a transparent huge page, or 0 if there are none. */
size_t mm_vma_huge_page(void);

/*
 * objects.c: the loaded objects, found without the loader and its locks. An object is a file that
 * has a private executable mapping. An entry lasts until the next search of the list.
 */

struct mm_object {
	struct mm_object *next;
	struct mm_mapping header; /* its first mapping */
	uintptr_t end; /* of the file's last mapping */
	char path[];
};

/* Whoever may have missed a change of the objects raises this, in a hook too. It is never 0. */
extern _Atomic unsigned long mm_objects_version;

/* The next six run under the control lock. The first says whether the list is complete. */
bool mm_objects_list(void);
const struct mm_object *mm_object_at(uintptr_t address);

/* The next object after `previous`, or the first, whose file name starts with `prefix`. */
const struct mm_object *mm_object_named(const char *prefix, const struct mm_object *previous);

/* The ELF headers of the object at an address, which must be one that stays loaded. */
bool mm_segment_owner(uintptr_t address, struct dl_phdr_info *elf);

/* The kind of a file's mapping, with static data told apart from MM_FILE. */
unsigned int mm_object_kind(const struct mm_mapping *mapping);

/* Whether a library that the loader may unmap overlaps the range, with its .bss too. */
bool mm_vma_in_library(struct mm_range range);

/* Opens the file that is mapped, by the name that it has there. Call it in mm_run_apart(). */
long mm_mapping_open(const struct mm_mapping *mapping);

static inline bool mm_path_is_named(const char *path, const char *prefix)
{
	return !strncmp(basename(path), prefix, strlen(prefix));
}

/*
 * cache.c: the VMA cache. It lists the mappings that are not MM_PRIVATE, from one reading of
 * /proc/self/maps and from the hooks. An unmap is not recorded; the next mapping there is.
 */

/* For hooks, after a call has mapped `mapping->range`. Kind 0 means that it is unknown. */
void mm_vma_cache_note(const struct mm_mapping *mapping);

/* False only if all that is mapped in the range is MM_PRIVATE. Safe in a hook. */
bool mm_vma_cache_overlaps(struct mm_range range);

/* Under the control lock. Fills the cache if it is empty or `anew`. Returns false if it cannot. */
bool mm_vma_cache_fill(bool anew);

/* The lowest entry that overlaps the range. */
bool mm_vma_cache_first(struct mm_range range, struct mm_mapping *mapping);

/* The mapping that holds all of the range, as it was noted, if one is known. Safe in a hook. */
bool mm_vma_cache_peek(struct mm_range range, struct mm_mapping *mapping);

/* The hooks may have missed a mapping. */
void mm_vma_cache_discard(void);

/* The same in a forked child, which may have inherited the lock and a half-changed tree. */
void mm_vma_cache_reset(void);
