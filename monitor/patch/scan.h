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

/* All three fail with -ENOEXEC for a malformed file, or with the error of pread() or mmap(). */
int mm_scan_file(int fd, mm_site_visitor *visit, void *arg);

/*
 * A faster mm_scan_file() for glibc, whose hundreds of calls each get their number from their own
 * function. It leaves out the functions that load no constant for which `wanted` is true.
 */
typedef bool mm_number_filter(long number);
int mm_scan_for_numbers(int fd, mm_number_filter *wanted, mm_site_visitor *visit, void *arg);

/* The bytes of code that mm_scan_file() would read. */
long mm_scan_size(int fd);

/* The name of a call that maps or releases memory, or is io_uring's; else NULL. */
const char *mm_scan_bypassing_call(long number);
