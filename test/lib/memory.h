/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory for tests to watch and release. A failure fails the case. */
#pragma once

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"
#include "cases.h"
#include "releases.h"

#define PAGE ((size_t)getpagesize())
#define LEN (16 * PAGE)
#define RW (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

/* A mapping of its own, with pages. */
static inline char *fresh(size_t len)
{
	char *p = mm_map_fenced(len);

	CHECK(p);
	for (size_t at = 0; at < len; at += PAGE)
		p[at] = 1;
	return p;
}

static inline void replace(void *p, size_t len)
{
	CHECK(!munmap(p, len) && !mm_map_hole(p, len));
}

/* Past every hook. */
static inline void discard_inline(void *p, size_t len)
{
	CHECK(!mm_inline_syscall(SYS_madvise, (long)p, (long)len, MADV_DONTNEED));
}

/* One step of a way in releases.h. */
static inline void take_step(int (*run)(struct mm_buffer *), struct mm_buffer *buffer)
{
	int ret = run(buffer);

	if (ret == -ENOTSUP)
		cases_skip("this kernel, allocator or machine cannot do that");
	if (ret)
		cases_fail("a legal call failed: %s", strerror(-ret));
}
