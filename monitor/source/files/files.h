/* SPDX-License-Identifier: BSD-2-Clause */
/* The inside of the files source: it sees a file lose its pages, whichever process takes them. */
#pragma once

#include "source/source.h"

/* handle.c: which file lies behind a mapping. */

struct mm_file {
	int handle; /* an O_PATH descriptor, whose close() drops no POSIX lock; or -1 */
	uint64_t device, inode;
	uintptr_t origin; /* the address of its offset 0; see mm_file_same() */
	bool shared; /* MAP_SHARED */
	bool huge, overlay, memfd;
	bool subvolume; /* on overlayfs or btrfs, where fstat() and /proc/self/maps name other
			   devices */
	bool unlinked;
};

/*
 * Under the control lock. Declines devices and file systems that are not local. It opens a handle
 * if the file still has its name; mm_file_search() tries the slower ways, for the same mapping.
 */
enum mm_reason mm_file_identify(const struct mm_mapping *mapping, struct mm_file *file);
bool mm_file_search(const struct mm_mapping *mapping, struct mm_file *file);

/* The rest of handle.c is safe in a hook. */

/* Fills in the file from the descriptor that mmap() was given. Returns false if it is declined. */
bool mm_file_of_new_mapping(const struct mm_new_mapping *mapping, struct mm_file *file);

void mm_file_close(struct mm_file *file);

static inline bool mm_file_same(const struct mm_file *a, const struct mm_file *b)
{
	return a->inode == b->inode &&
	       (a->device == b->device || (a->subvolume && b->subvolume && a->origin == b->origin));
}

/* Whether an alias can watch the mapping: mremap() duplicates no private or hugetlbfs mapping. */
static inline bool mm_file_has_alias(const struct mm_file *file)
{
	return file->shared && !file->huge;
}

#define MM_FD_FOLDER "/proc/thread-self/fd"

/* Room for a prefix of up to 40 characters and a number. */
struct mm_name {
	char text[64];
};

/* Unlike snprintf(), this is safe in a signal handler. */
struct mm_name mm_name_numbered(const char *prefix, uint64_t number);

/*
 * inotify.c: one inotify instance, and the files that it watches. Only stopping is not for hooks.
 */

#define MM_INOTIFY_FILES 256

/* The files of one watch. */
struct mm_inotify_set {
	uint64_t since; /* when the first was added, as inotify.c counts; 0 for an empty set */
	uint64_t files[MM_INOTIFY_FILES / 64];
};

/*
 * Watches the file, and adds it to the set unless that is NULL. Without a handle the file must be
 * watched already, or the result is MM_NO_HANDLE. MM_FILE_SYSTEM means that inotify is blind to it.
 */
enum mm_reason mm_inotify_add(const struct mm_file *file, struct mm_inotify_set *set);
void mm_inotify_put(const struct mm_inotify_set *set);
bool mm_inotify_unchanged(const struct mm_inotify_set *set);

void mm_inotify_stop(void);
void mm_inotify_reset(void);

/* alias.c: a second mapping of shared pages, which loses its page table entries with them. */

struct mm_alias {
	struct mm_range reserved; /* empty if there is no alias */
	uintptr_t end; /* of the part that is in use */
};

/* Under the control lock. Appends the pages, which lie in one mapping of the request's region. */
enum mm_reason mm_alias_add(struct mm_alias *alias, struct mm_range pages,
			    const struct mm_request *request);

/* Safe in a hook. */
void mm_alias_unmap(const struct mm_alias *alias);
void mm_alias_reset(void);

/* pagemap.c: /proc/self/pagemap. */

/* Under the control lock. Prepares for ranges of this length; false if the file cannot be read. */
bool mm_pagemap_open(size_t len);
void mm_pagemap_close(void);

/* Whether every page has a page table entry; false also after an error. Safe in a hook. */
bool mm_pagemap_present(struct mm_range pages);
