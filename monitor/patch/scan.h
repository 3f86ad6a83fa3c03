/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The code scan: finds the system call instructions in an ELF file for this CPU.
 *
 * It reads with pread() into memory from mm_map(), so it maps none of the file's pages. It calls
 * neither malloc() nor the loader and keeps no state, so it can run in several threads, and in the
 * hook on the loader's mmap().
 */
#pragma once

#include "base/base.h"

#define MM_UNKNOWN_SYSCALL (-1L)

/* Addresses are the file's own; add the load bias for those in memory. */
struct mm_syscall_site {
	uintptr_t address;
	long number; /* or MM_UNKNOWN_SYSCALL */
	struct mm_range function; /* from the unwind table; empty if that has no entry */
};

/* Called once for each number that a site can have. Returns false to end the scan. */
typedef bool mm_site_visitor(const struct mm_syscall_site *site, void *arg);

/*
 * Speeds up the scan of glibc, whose hundreds of calls each get their number from their own
 * function: it leaves out the functions that load no constant for which this is true.
 */
typedef bool mm_number_filter(long number);

/* Buffers, which serve for one file after another. NULL without memory, and then opening fails. */
struct mm_scan *mm_scan_create(void);
void mm_scan_destroy(struct mm_scan *scan);

/* The next three fail with -ENOEXEC for a malformed file, or with an error of pread() or mmap(). */

/* Returns the size of the file's code. */
long mm_scan_open(struct mm_scan *scan, int fd);

/* Scans the file that was just opened. `wanted` may be NULL. */
int mm_scan_run(struct mm_scan *scan, mm_number_filter *wanted, mm_site_visitor *visit, void *arg);

/* All of the above, for one file. */
int mm_scan_file(int fd, mm_number_filter *wanted, mm_site_visitor *visit, void *arg);

/* The name of a call that maps or releases memory, or is io_uring's; else NULL. */
const char *mm_scan_bypassing_call(long number);
