// SPDX-License-Identifier: BSD-2-Clause
/* A library to load late: with an inline system call or without, and of any size. */
#include <stdlib.h>

#include "base/base.h"

#ifdef LARGE
/* More code than is scanned while a program waits. */
__asm__(".pushsection .text\n.fill 40 << 20, 1, 0\n.popsection");
#endif

#ifdef WRAPS
/* long wrapper(long number), as libhugetlbfs has one: without an unwind entry. */
__asm__(".pushsection .text\n.balign 16\n.globl wrapper\n"
#ifndef EXPORTED
	".hidden wrapper\n"
#endif
#ifdef __x86_64__
	"wrapper: .Lwrapper: mov %rdi, %rax\nsyscall\nret\n"
#else
	"wrapper: .Lwrapper: mov x8, x0\nsvc #0\nret\n"
#endif
	".popsection");

long wrapper(long number) __asm__(".Lwrapper") __attribute__((visibility("hidden")));

#ifdef IN_POINTER
long (*pointer)(long number) = wrapper;
#endif
#endif

long call(long a, long b, long c);

/* Only the scan looks at this. */
long call(long a, long b, long c)
{
#if defined(RETURNED)
	return a ? (long)wrapper : wrapper(WRAPS);
#elif defined(WRAPS)
	return wrapper(SYS_getppid) + wrapper(WRAPS);
#elif defined(CALLS)
	return mm_syscall(CALLS, a, b, c);
#elif defined(DISCARDS)
	return mm_syscall(SYS_madvise, a, b, c);
#else
	return 0;
#endif
}

/* Discards the page that the environment names, so that it has happened when dlopen() returns. */
__attribute__((constructor)) static void discard(void)
{
#ifdef DISCARDS
	const char *page = getenv("PAGE_TO_DISCARD");

	if (page)
		mm_syscall(SYS_madvise, strtoul(page, NULL, 16), 1, MADV_DONTNEED);
#endif
}
