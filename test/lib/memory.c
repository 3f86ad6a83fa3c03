// SPDX-License-Identifier: BSD-2-Clause
#include "memory.h"

#include <dlfcn.h>

static bool bypassing;

char *fresh(size_t len)
{
	char *p = mm_map_fenced(len);

	cr_assert(ne(ptr, p, NULL));
	for (size_t at = 0; at < len; at += PAGE)
		p[at] = 1;
	return p;
}

void replace(void *p, size_t len)
{
	cr_assert(zero(int, munmap(p, len)));
	cr_assert(zero(int, mm_map_hole(p, len)));
}

void make_bypassing(void)
{
	cr_assert(zero(int, mm_inline_load()));
	bypassing = true;
}

/* Loading the module makes older watches stale, which would pass for a release that was seen. */
static void check_bypassing(void)
{
	cr_assert(bypassing, "call make_bypassing() before the first watch");
}

long syscall_inline(long nr, const void *p, size_t len, long third)
{
	check_bypassing();
	return mm_inline_syscall(nr, (long)p, (long)len, third);
}

void discard_inline(void *p, size_t len)
{
	cr_assert(zero(long, syscall_inline(SYS_madvise, p, len, MADV_DONTNEED)));
}

void map_inline(void *p, size_t len, int flags, int fd)
{
	long (*map)(void *, size_t, int, int, int);

	check_bypassing();
	map = dlsym(dlopen(mm_inline_module(), RTLD_NOW | RTLD_NOLOAD), "inline_mmap");
	cr_assert(eq(ptr, (void *)map(p, len, RW, flags, fd), p));
}

void run_step(int (*step)(struct mm_buffer *), struct mm_buffer *buffer)
{
	int ret = step(buffer);

	if (ret == -ENOTSUP)
		cr_skip("this kernel, allocator or machine cannot do that");
	cr_assert(zero(int, ret), "a legal call failed: %s", strerror(-ret));
}
