// SPDX-License-Identifier: BSD-2-Clause
/*
 * The self-test calls a function with an address that no real call has, and sees whether the call
 * arrives in a hook. One that arrives never enters the kernel, and one that does not is invalid
 * there. This file also tests what mprotect() does to pinned pages.
 */
#include <errno.h>
#include <setjmp.h>
#include <sys/uio.h>

#include "libc.h"

long mm_probe_anchor;

static _Atomic long arrived;
static _Atomic bool ucx_heard;
static jmp_buf escape;

bool mm_probe_answer(struct mm_call *call)
{
	arrived = call->number;
	if (call->number == SYS_brk)
		_longjmp(escape, 1);
	call->number = -EINVAL;
	return true;
}

void mm_probe_heard_by_ucx(void)
{
	ucx_heard = true;
}

bool mm_probe(uintptr_t function, long number, const long args[6])
{
	/* Variadic, as mremap() and syscall() are. */
	long (*call)(long, ...) = (long (*)(long, ...))function;

	arrived = -1;
	if (number == SYS_munmap)
		ucx_heard = false;
	call(args[0], args[1], args[2], args[3], args[4], args[5]);
	return arrived == number;
}

bool mm_probe_reached_ucx(void)
{
	return ucx_heard;
}

bool mm_probe_break(uintptr_t function)
{
	if (_setjmp(escape))
		return true;
	((int (*)(long))function)(MM_PROBE);
	return false;
}

/* vmsplice() holds a reference to the page, as a pin does, so the pipe shows the old one. */
static bool write_copies_page(volatile char *page, const int ends[2])
{
	struct iovec byte = { (char *)page, 1 };
	char seen = 0;

	*page = 1;
	if (mm_syscall(SYS_vmsplice, ends[1], &byte, 1, 0) != 1 ||
	    mm_syscall(SYS_mprotect, page, mm_page_size, PROT_READ) ||
	    mm_syscall(SYS_mprotect, page, mm_page_size, PROT_READ | PROT_WRITE))
		return true;
	*page = 2;
	return mm_syscall(SYS_read, ends[0], &seen, 1) != 1 || seen != 2;
}

bool mm_probe_mprotect_copies(void)
{
	char *page = mm_map(mm_page_size);
	int ends[2] = { -1, -1 };
	bool copies = true;

	if (!page)
		return true;
	if (!mm_syscall(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK)) {
		copies = write_copies_page(page, ends);
		mm_syscall(SYS_close, ends[0]);
		mm_syscall(SYS_close, ends[1]);
	}
	mm_syscall(SYS_munmap, page, mm_page_size);
	return copies;
}
