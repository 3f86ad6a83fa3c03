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

/* Those below fail with -ENOEXEC for a malformed file, or with an error of pread() or mmap(). */

/* Returns the size of the file's code. */
long mm_scan_open(struct mm_scan *scan, int fd);

/* The same for a part of any file, which is all taken for code. */
long mm_scan_open_bare(struct mm_scan *scan, int fd, struct mm_range part);

/* Whether the file that was just opened has an executable segment in this part of it. */
bool mm_scan_has_code_in(const struct mm_scan *scan, struct mm_range part);

/* Scans the file that was just opened. `wanted` may be NULL. */
int mm_scan_run(struct mm_scan *scan, mm_number_filter *wanted, mm_site_visitor *visit, void *arg);

/* All of that, for one ELF file. */
int mm_scan_file(int fd, mm_number_filter *wanted, mm_site_visitor *visit, void *arg);

/* The same on every CPU; glibc 2.28 lacks the names. */
enum { MM_IO_URING_SETUP = 425, MM_IO_URING_ENTER, MM_IO_URING_REGISTER };

static inline bool mm_is_io_uring(long number)
{
	return number >= MM_IO_URING_SETUP && number <= MM_IO_URING_REGISTER;
}

struct mm_bypassing_call {
	long number;
	const char *name;
	enum mm_calls kind;
};

/* The call of this number, if it can map or release memory, or is io_uring's; else NULL. */
const struct mm_bypassing_call *mm_scan_bypassing_call(long number);
