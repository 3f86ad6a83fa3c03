// SPDX-License-Identifier: BSD-2-Clause
/* A library to load late: with an inline system call or without, and of any size. */
#include <stdlib.h>

#include "base/base.h"

#ifdef LARGE
/* More code than is scanned while a program waits. */
__asm__(".pushsection .text\n.fill 40 << 20, 1, 0\n.popsection");
#endif

long call(long a, long b, long c);

/* For a test to call, also where it has mapped the file by itself. */
long call(long a, long b, long c)
{
#ifdef CALLS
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
