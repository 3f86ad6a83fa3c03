/* SPDX-License-Identifier: BSD-2-Clause */
/* Files for tests to map, and another process that changes them. A failure fails the case. */
#pragma once

#include <fcntl.h>
#include <limits.h>

#include "client.h"

/* At least one huge page. */
#define LARGE (2UL << 20 > 128 * PAGE ? 2UL << 20 : 128 * PAGE)

enum place { TMPFS, MEMFD, DISK, OVERLAY, HUGETLBFS, PLACES };

static const char *const place_names[] = { "tmpfs", "memfd", "disk", "overlay", "hugetlbfs" };

struct scratch {
	int fd;
	char path[PATH_MAX]; /* empty for a memfd */
};

/* The rest of the case has mounts of its own, which end with it. Skips the case if it cannot. */
void own_mounts(void);

/* Mounts a new file system of this type, which any user may write to, and returns its folder. */
const char *mount_scratch(const char *type, const char *options);

/* A folder for files in that place, or NULL for MEMFD. Skips the case if there is none. */
const char *scratch_folder(enum place place);

/* A new file of LARGE bytes in a folder, or a memfd. */
struct scratch scratch_create(const char *folder);

/* Maps it, and writes to every page. */
char *scratch_map(const struct scratch *file, size_t len, int flags);

/* Unlinks and closes it. */
void scratch_drop(struct scratch *file);

/* A file of which only the mapping is left. */
char *map_orphan(const char *folder, size_t len, int flags);

/* Root can open any mapped file through /proc/self/map_files, so most cases give that up. */
void drop_privileges(void);

enum change { PUNCH, TRUNCATE, OPEN_TRUNCATING, REMOVE, CHANGES, STORE = CHANGES };

static const char *const change_names[] = { "punch", "truncate", "O_TRUNC", "MADV_REMOVE" };

/* Does that to the first LARGE bytes of the file, and restores its size. Returns false on error. */
bool change_file(int fd, enum change change);

/* Starts a process that keeps the descriptor, and returns a socket to it. It ends with the case. */
int peer_start(int fd);

/* Returns once the peer's call has returned. */
void peer_change(int peer, enum change change);

/* The reason for which a range is declined, or MM_ACCEPTED. */
enum mm_reason decline_reason(const void *addr, size_t len);

/* The number that a file in /proc/sys holds. */
size_t scratch_number(const char *path);
