/* SPDX-License-Identifier: BSD-2-Clause */
/* The inside of the memhooks source: libc's calls are seen just before they enter the kernel. */
#pragma once

#include "source/source.h"

#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif

/* probe.c */

extern long mm_probe_anchor;

#define MM_PROBE ((long)&mm_probe_anchor + 1)

static inline bool mm_probe_is(const struct mm_call *call)
{
	/* The registers of arguments that a call lacks may hold anything, such as an old probe. */
	return call->args[call->number == SYS_shmat || call->number == SYS_process_madvise] ==
	       MM_PROBE;
}

/* For handlers. */
bool mm_probe_answer(struct mm_call *call);
void mm_probe_heard_by_ucx(void);

/* Under the control lock. Whether the call arrived in a hook of ours, as system call `number`. */
bool mm_probe(uintptr_t function, long number, const long args[6]);

/* Whether UCX reported the last probe of munmap(). */
bool mm_probe_reached_ucx(void);

/*
 * Only for a brk() that memmon has patched. brk() stores its result, which would race with another
 * thread's malloc(), so this probe never returns to it.
 */
bool mm_probe_break(uintptr_t function);

/* Whether a write after mprotect() replaces a pinned page with a copy (Linux 5.9 to 5.18). */
bool mm_probe_mprotect_copies(void);

/* bypass.c: whether the process is plain or bypassing. Once it is bypassing, it stays so. */

/* Code that is scanned whenever it comes, however much has come before. */
#define MM_SMALL_CODE_SIZE (2L << 20)

/* Set before the first hook is installed, from mm_probe_mprotect_copies(). */
extern _Atomic bool mm_mprotect_releases;

enum mm_process_kind mm_process_kind(void);

/* The enum mm_calls that have been found so far. */
unsigned int mm_process_unseen_calls(void);

/* Makes the process bypassing: `who` does `what`. Safe in a hook, like the next two. */
void mm_process_bypasses(unsigned int calls, const char *who, const char *what);

/* An executable mapping, and where to read it. */
struct mm_code {
	int fd;
	struct mm_range part; /* of that file */
	const char *path;
	bool bare; /* the file's start is no ELF header, whatever it holds */
};

/*
 * Scans the code, and makes the process bypassing if it is. With `may_defer`, code that would hold
 * the program up is left to the background scan.
 */
void mm_process_scan(struct mm_scan *scan, const struct mm_code *code, bool may_defer);

/* Whether this part of a file, taken as bare code, can be read and has no call that is news. */
bool mm_process_is_harmless(int fd, struct mm_range part);

/* Has the next miss scan all code that is new. Until that has ended, nothing is cached. */
void mm_process_defer_scan(void);

/* The number of scans deferred so far; a scan that began after that has served them. */
unsigned int mm_process_deferred_scans(void);
void mm_process_scanned(unsigned int deferred_scans);

void mm_process_publish(void);

/* uring.c; safe in a hook. Whether the kernel and the sandbox let a ring be set up, or may. */
bool mm_io_uring_is_allowed(void);

/* dontfork.c; safe in a hook. */

void mm_dontfork_note(struct mm_range pages);

/*
 * Applies MADV_DOFORK to the cached buffers that verbs marked MADV_DONTFORK, as deregistering them
 * would have, so that the mapping merges. Returns whether there were any.
 */
bool mm_dontfork_undo(struct mm_range pages);

/* calls.c: turns a system call into the pages that it releases and maps. */

mm_handler mm_calls_handle;
mm_ucm_handler mm_calls_handle_ucx;

/* code.c: finds the code that is mapped, and has it scanned. */

/* In a hook: the program or the loader has just mapped this part of its file as code. */
void mm_code_mapped(int fd, struct mm_range part);

/* In a hook: false if these pages, which are becoming executable, are of no file. */
bool mm_code_may_be_file(struct mm_range pages);

/* In a hook: pages for which that was true have become executable. */
void mm_code_protected(struct mm_range pages);

/* The rest runs under the control lock. */

/* Scans all that is new, but libc, the loader and memmon; a thread goes on with what is large. */
void mm_code_scan(void);

/* Makes the process bypassing if it has an io_uring already. */
void mm_code_find_io_uring(void);

void mm_code_reset(void);

/* An address in libc, and one in the loader. */
uintptr_t mm_code_libc(void);
uintptr_t mm_code_loader(void);

/* loader.c: hooks the calls that libc and the loader make in functions that they do not export. */

/*
 * Under the control lock, once. `is_hooked` says whether an address lies in a function that has a
 * hook already. Returns whether all of the loader's calls are seen; if not, the process is
 * bypassing, and so it is if one of libc's is not.
 */
bool mm_loader_hook(bool (*is_hooked)(uintptr_t address));
