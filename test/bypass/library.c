// SPDX-License-Identifier: BSD-2-Clause
/* A library to load late: with an inline madvise() or without, and of any size. */
#include <stdlib.h>

#include "base/base.h"

#ifdef LARGE
/* More code than is scanned while a program waits. */
__asm__(".pushsection .text\n.fill 40 << 20, 1, 0\n.popsection");
#endif

/* Discards the page that the environment names, so that it has happened when dlopen() returns. */
__attribute__((constructor)) static void discard(void)
{
#ifdef DISCARDS
	const char *page = getenv("PAGE_TO_DISCARD");

	if (page)
		mm_syscall(SYS_madvise, strtoul(page, NULL, 16), 1, MADV_DONTNEED);
#endif
}
