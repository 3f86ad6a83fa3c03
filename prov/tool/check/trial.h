/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of a trial, which the tests use too. A build without libfabric can include this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* releases.c: the calls that replace the pages of a buffer and keep its address. */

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
	bool protects; /* it is among mm_protection_changes */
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

/* loopback.c: a verbs connection from a process to itself, to see a buffer as the device does. */

#define MM_LOOPBACK_MAX_READ (1UL << 20)

/* Functions return a negative libfabric error on failure, and leave the call's name in `failed`. */
struct mm_loopback {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_pep *listener;
	struct fid_ep *reader, *target;
	struct fid_mr *sink_mr;
	unsigned char *sink;
	const char *failed;
};

/* Hints for a verbs domain whose registrations are cached. `type` is an enum fi_ep_type. */
struct fi_info *mm_loopback_hints(unsigned int type);

/*
 * Opens the first verbs domain that fits the hints, and frees them. Enough for mm_loopback_key().
 */
int mm_loopback_open_domain(struct mm_loopback *loopback, struct fi_info *hints);
int mm_loopback_connect(struct mm_loopback *loopback);
void mm_loopback_close(struct mm_loopback *loopback); /* in test/lib/loopback.c */

/* Registers a buffer and closes the registration. The same key twice means a cache hit. */
int mm_loopback_key(struct mm_loopback *loopback, const void *addr, size_t len, uint64_t *key);

/* Returns 1 if the buffer stays in the cache; a monitor may need a moment after a release. */
int mm_loopback_cached(struct mm_loopback *loopback, const void *addr, size_t len, int timeout_ms);

/* Overwrites a buffer, registers it and reads it by RDMA. Returns 1 if the new bytes arrived. */
int mm_loopback_reads_current(struct mm_loopback *loopback, void *addr, size_t len);
