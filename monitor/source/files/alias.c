// SPDX-License-Identifier: BSD-2-Clause
/*
 * mremap() with an old size of 0 maps shared pages a second time, and needs no descriptor. This
 * alias is populated once and then made PROT_NONE, so nothing can fault a page into it again.
 * Truncation and hole punching unmap their pages from every mapping. So as long as the alias has
 * all of its page table entries, the file still has the same pages.
 */
#include <errno.h>
#include <sys/resource.h>

#include "files.h"

#define POPULATE_READ 22
#define DEFAULT_MAP_COUNT 65530
/* Aliases take at most this fraction of vm.max_map_count. */
#define MAP_COUNT_SHARE 16
/* An alias counts again in the process's RSS and address space, so they take these at most. */
#define MEMORY_SHARE 16
#define RLIMIT_AS_SHARE 64

static _Atomic size_t count, bytes;

/* Under the control lock: mm_table.userfaultfds_made + 1 when the program last had none. */
static unsigned int none_since;

/*
 * A program may unmap memory and expect to find the hole again, so an alias must not fill one. The
 * hints go round an area far below the libraries, with a gap so that no two aliases merge.
 */
static uintptr_t next_hint(size_t len)
{
	static uintptr_t used;
	uintptr_t area = mm_pages((uintptr_t)&used / 2, 1).start, hint;

	if (used > area / 16)
		used = 0;
	hint = area + used;
	used += len + mm_page_size;
	return hint;
}

static size_t byte_limit(void)
{
	struct rlimit address_space = { RLIM_INFINITY };
	static size_t memory;

	memory = memory ?: (size_t)sysconf(_SC_PHYS_PAGES) * mm_page_size;
	getrlimit(RLIMIT_AS, &address_space);
	return mm_min(memory / MEMORY_SHARE, address_space.rlim_cur / RLIMIT_AS_SHARE);
}

/* If the range is registered with it, mremap() would send it an event, and wait for the answer. */
static bool program_has_userfaultfd(const struct mm_coverage *coverage)
{
	unsigned int now = mm_table.userfaultfds_made + 1;

	if (none_since != now && mm_count_userfaultfds() <= coverage->userfaultfd)
		none_since = now;
	return none_since != now;
}

static enum mm_reason reserve(struct mm_alias *alias, size_t len)
{
	static size_t limit;
	long start;

	if (!limit)
		limit = mm_read_number("/proc/sys/vm/max_map_count", DEFAULT_MAP_COUNT) /
			MAP_COUNT_SHARE;
	if (count >= limit || bytes + len > byte_limit())
		return MM_FILE_LIMIT;
	start = mm_syscall(SYS_mmap, next_hint(len), len, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mm_failed(start))
		return MM_NO_RESOURCES;
	alias->reserved = mm_pages((uintptr_t)start, len);
	alias->used = mm_pages((uintptr_t)start, 0);
	count++;
	bytes += len;
	return MM_ACCEPTED;
}

/* Before Linux 5.14 only mlock() does this, and it too takes read faults in a shared mapping. */
static bool populate(uintptr_t start, size_t len)
{
	long ret = mm_syscall(SYS_madvise, start, len, POPULATE_READ);

	if (ret == -EINVAL)
		ret = mm_syscall(SYS_mlock, start, len);
	/* The alias has also inherited the mapping's own lock, which counts in RLIMIT_MEMLOCK. */
	mm_syscall(SYS_munlock, start, len);
	return !ret;
}

/*
 * The alias inherits a registration with userfaultfd. Unmapping it would then wait for the reader,
 * which may be the thread that unmaps it.
 */
static bool duplicate(struct mm_range pages, struct mm_range to, const struct mm_coverage *coverage)
{
	size_t len = mm_range_len(pages);

	return !mm_failed(mm_syscall(SYS_mremap, pages.start, 0, len, MREMAP_MAYMOVE | MREMAP_FIXED,
				     to.start)) &&
	       (!coverage->userfaultfd || mm_table_let_go(to)) &&
	       !mm_syscall(SYS_madvise, to.start, len, MADV_DONTFORK) &&
	       !mm_syscall(SYS_madvise, to.start, len, MADV_DONTDUMP) && populate(to.start, len) &&
	       !mm_syscall(SYS_mprotect, to.start, len, PROT_NONE) && mm_pagemap_present(to);
}

enum mm_reason mm_alias_add(struct mm_alias *alias, struct mm_range pages,
			    const struct mm_request *request)
{
	bool first = mm_range_empty(alias->source);
	enum mm_reason reason = MM_ACCEPTED;
	struct mm_range to;

	/* Valgrind's mremap() cannot duplicate. */
	if (request->coverage.valgrind || program_has_userfaultfd(&request->coverage) ||
	    !mm_pagemap_open())
		return MM_NO_HANDLE;
	/* Populating would allocate what a sparse file lacks. Pinning maps the pages for next time.
	 */
	if (!mm_pagemap_present(pages))
		return MM_TRY_AGAIN;
	if (first)
		reason = reserve(alias, request->region.pages.end - pages.start);
	if (reason != MM_ACCEPTED)
		return reason;
	to = mm_pages(alias->used.end, mm_range_len(pages));
	if (!duplicate(pages, to, &request->coverage)) {
		/* It goes now, while no table lock is held: userfaultfd may have a part of it. */
		mm_alias_unmap(alias);
		return first ? MM_NO_HANDLE : MM_TRY_AGAIN;
	}
	alias->used.end = to.end;
	alias->source = (struct mm_range){ first ? pages.start : alias->source.start, pages.end };
	return MM_ACCEPTED;
}

bool mm_alias_has(const struct mm_alias *alias, struct mm_range pages)
{
	pages = mm_range_clip(pages, alias->source);
	if (mm_range_empty(pages))
		return true;
	if (mm_range_len(alias->used) != mm_range_len(alias->source))
		return mm_pagemap_present(alias->used);
	return mm_pagemap_present(mm_pages(alias->used.start + pages.start - alias->source.start,
					   mm_range_len(pages)));
}

void mm_alias_unmap(struct mm_alias *alias)
{
	if (mm_range_empty(alias->reserved))
		return;
	mm_syscall(SYS_munmap, alias->reserved.start, mm_range_len(alias->reserved));
	bytes -= mm_range_len(alias->reserved);
	alias->reserved.end = alias->reserved.start;
	count--;
}

void mm_alias_reset(void)
{
	count = bytes = none_since = 0;
}
