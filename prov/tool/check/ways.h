/* SPDX-License-Identifier: BSD-2-Clause */
/* The ways in which a program can replace the pages behind a buffer while it keeps the address. */
#pragma once

#include <stddef.h>

struct mm_buffer {
	char *addr;
	size_t len;
	int fd;
};

/* Both steps return 0 or a negative errno; -ENOTSUP if this machine cannot do that. */
struct mm_way {
	const char *name;
	int (*make)(struct mm_buffer *buffer);
	int (*replace)(struct mm_buffer *buffer);
};

/*
 * Ends with an entry that has no name.
 * Nothing is cleaned up, so try each in a process of its own.
 */
extern const struct mm_way mm_ways[];

/* Private memory between two inaccessible pages, so that it merges with nothing; or NULL. */
char *mm_ways_fenced(size_t len);

/* Maps private memory into a hole. */
int mm_ways_refill(void *addr, size_t len);
