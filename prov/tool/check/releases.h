/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls with which a program can replace the pages of a buffer and keep its address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct mm_buffer {
	char *addr;
	size_t len;
	int fd;
};

/* Both steps return 0 or a negative errno; -ENOTSUP if this machine cannot do that. */
struct mm_release {
	const char *name;
	int (*make)(struct mm_buffer *buffer);
	int (*replace)(struct mm_buffer *buffer);
	bool bypasses; /* `replace` calls mm_inline_syscall() */
};

/*
 * Ends with an entry that has no name.
 * Nothing is cleaned up, so try each in a process of its own.
 */
extern const struct mm_release mm_releases[];

/*
 * More rows, for calls that replace pinned pages only on some kernels, such as Linux 5.10: there
 * the next write copies the page. On other kernels the old registration stays right.
 */
extern const struct mm_release mm_protection_changes[];

/* Private memory between two inaccessible pages, so that it merges with nothing; or NULL. */
char *mm_map_fenced(size_t len);

/* Maps private memory into a hole. */
int mm_map_hole(void *addr, size_t len);

/* The path of libmemmon-inline.so. Each program that uses this file defines the function. */
const char *mm_inline_module(void);

/* Loads that module, which makes the process bypassing. Returns 0 or -ELIBACC. */
int mm_inline_load(void);

/* Loads the module if need be, and makes a system call past libc. Failure is a negative errno. */
long mm_inline_syscall(long nr, long a, long b, long c);
