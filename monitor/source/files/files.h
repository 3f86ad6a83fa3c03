/* SPDX-License-Identifier: BSD-2-Clause */
/* The inside of the files source: it sees a file lose its pages, whichever process takes them. */
#pragma once

#include "source/source.h"

#define MM_FD_FOLDER "/proc/thread-self/fd"

/* handle.c: which file lies behind a mapping. */

struct mm_file {
	int handle; /* an O_PATH descriptor, whose close() drops no POSIX lock; or -1 */
	uint64_t device, inode;
	unsigned int kind; /* what its place adds to MM_FILE */
	bool shared; /* MAP_SHARED */
	bool huge, memfd;
};

/*
 * Under the control lock. Opens a handle if the file still has its name. mm_file_search() then
 * looks for one among the process's descriptors, which is slow.
 */
struct mm_file mm_file_identify(const struct mm_mapping *mapping);
bool mm_file_search(struct mm_file *file);

/* Under the control lock. */
size_t mm_count_userfaultfds(void);

/* The rest of handle.c is safe in a hook. */

/* The file of a descriptor that mmap() was just given. It has no handle after an error. */
struct mm_file mm_file_of_descriptor(int fd);
void mm_file_close(struct mm_file *file);

/* Room for a prefix of up to 40 characters and a number. */
struct mm_name {
	char text[64];
};

/* Unlike snprintf(), this is safe in a signal handler. */
struct mm_name mm_name_numbered(const char *prefix, uint64_t number);

/* inotify.c: one instance, and the files that it watches. Only stopping is not for hooks. */

/* The files of one watch. */
struct mm_inotify_set {
	uint64_t since; /* when the first was added, as inotify.c counts */
	uint64_t files; /* a bit for each */
};

/*
 * Watches the file, and adds it to the set. Without a handle the file must be watched already.
 * `needed` says that no alias could watch it instead.
 */
enum mm_reason mm_inotify_add(const struct mm_file *file, bool needed, struct mm_inotify_set *set);
bool mm_inotify_unchanged(const struct mm_inotify_set *set);

void mm_inotify_stop(void);
void mm_inotify_reset(void);

/* alias.c: a second mapping of shared pages, which loses its page table entries with them. */

struct mm_alias {
	struct mm_range reserved; /* empty if there is no alias */
	struct mm_range used; /* the start of that, where the pages lie without their gaps */
	struct mm_range source; /* from the first of the pages to the last */
};

/* Under the control lock. Appends the pages, which lie in one mapping of the request's region. */
enum mm_reason mm_alias_add(struct mm_alias *alias, struct mm_range pages,
			    const struct mm_request *request);

/* The rest is safe in a hook. */

/* Whether those of the pages that were added are still the same. */
bool mm_alias_has(const struct mm_alias *alias, struct mm_range pages);
void mm_alias_unmap(struct mm_alias *alias);
void mm_alias_reset(void);

/* pagemap.c: /proc/self/pagemap. */

/* Under the control lock. Returns false if the file cannot be read. */
bool mm_pagemap_open(void);
void mm_pagemap_close(void);

/* Whether every page has a page table entry; false also after an error. Safe in a hook. */
bool mm_pagemap_present(struct mm_range pages);
