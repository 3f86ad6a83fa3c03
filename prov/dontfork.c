// SPDX-License-Identifier: BSD-2-Clause
/*
 * With fork safety on, libibverbs counts the registrations of each page, and applies MADV_DONTFORK
 * for the first only. It takes new pages for done while a stale registration of their address is
 * left, or after one was deregistered while the address was unmapped. This file applies the advice
 * in its stead.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "provider.h"

/* enum ibv_fork_status */
enum { FORK_DISABLED, FORK_ENABLED, FORK_UNNEEDED };

static int (*is_fork_initialized)(void);
static int (*dontfork_range)(void *addr, size_t len), (*dofork_range)(void *addr, size_t len);

/* libibverbs fixes the answer with its first registration. */
static _Atomic enum { UNKNOWN, OFF, ON } fork_safety;

static void *find(void *library, const char *name)
{
	return dlsym(RTLD_DEFAULT, name) ?: library ? dlsym(library, name) : NULL;
}

void mm_dontfork_init(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);

	is_fork_initialized = find(library, "ibv_is_fork_initialized");
	dontfork_range = find(library, "ibv_dontfork_range");
	dofork_range = find(library, "ibv_dofork_range");
	/* A failed dlsym() leaves an error that the program would take for its own. */
	dlerror();
}

/* Has libibverbs treat one of two pages, and sees by mremap() whether that split the mapping. */
static bool applies_dontfork(void)
{
	size_t page = (size_t)getpagesize();
	char *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool split = false;

	if (pages == MAP_FAILED)
		return false;
	if (!dontfork_range(pages, page)) {
		/* The third page is in the way, so the call fails in either case. */
		split = mremap(pages, 2 * page, 3 * page, 0) == MAP_FAILED && errno == EFAULT;
		dofork_range(pages, page);
	}
	munmap(pages, 3 * page);
	return split;
}

/*
 * ibv_is_fork_initialized() says "unneeded" from Linux 5.12, even while fork safety is on, and old
 * versions lack it. ibv_dontfork_range() tells for sure, but makes a later ibv_fork_init() fail if
 * verbs is not in use yet; so it is called only where fork safety is `likely`.
 */
static bool ask_libibverbs(bool likely)
{
	int status = FORK_UNNEEDED, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (is_fork_initialized)
		status = is_fork_initialized();
	if (status == FORK_UNNEEDED && likely && dontfork_range && dofork_range)
		status = applies_dontfork() ? FORK_ENABLED : FORK_DISABLED;
	pthread_setcancelstate(cancel_state, NULL);
	return status == FORK_ENABLED;
}

/*
 * Fork safety does not cover on-demand paging, or a provider that has no use for libibverbs, and
 * nobody would take the advice back there. So where hooks run, a registration must first have
 * shown the advice.
 */
static void decide(const void *addr, size_t len)
{
	if (memmon_private_stats()->sources[MM_BY_MEMHOOKS].status != MM_RUNNING)
		fork_safety = ask_libibverbs(getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE"))
				      ? ON
				      : OFF;
	else if (memmon_private_saw_dontfork(mm_range_round((uintptr_t)addr, len, 1)))
		fork_safety = ask_libibverbs(true) ? ON : OFF;
}

void mm_dontfork_ensure(const void *addr, size_t len)
{
	/* hugetlbfs takes the advice only for whole pages. */
	const size_t units[] = { (size_t)getpagesize(), 2UL << 20, 512UL << 20, 1UL << 30 };

	if (fork_safety == UNKNOWN)
		decide(addr, len);
	if (fork_safety == ON)
		memmon_private_fork_safety();
	for (size_t i = 0; fork_safety == ON && i < MM_COUNT(units); i++) {
		struct mm_range pages = mm_range_round((uintptr_t)addr, len, units[i]);

		if (!madvise((void *)pages.start, mm_range_len(pages), MADV_DONTFORK) ||
		    errno != EINVAL)
			break;
	}
}
