// SPDX-License-Identifier: BSD-2-Clause
/*
 * All that memmon does about fork(). The parent flushes its watches first, so that no mapping is
 * split in the child and no page that the fork may copy stays cached. The child has no generation,
 * which makes its hooks passive and its watches stale, until it takes the control lock.
 */
#include <errno.h>

#include "monitor.h"

/* Of 50 ms each. */
#define LOCK_TRIES 40

static bool initialised;

/* No lock is kept across the fork: other libraries' handlers run meanwhile, and take theirs. */
static void before_fork(void)
{
	mm_fork_page->forks++;
	/* Lets a thread finish that is making a watch, or patching. */
	for (int tries = 0; tries < LOCK_TRIES; tries++) {
		if (mm_mutex_timedlock(&mm_fork_page->control, MM_CONTROL_LOCK)) {
			mm_control_unlock();
			break;
		}
	}
	mm_table_flush(MM_BY_FORK, "the process has forked");
	mm_notifier_drain();
}

static void after_fork_in_parent(void)
{
	/* The child has all shared memory too, so the VMA cache must call none of it our own. */
	mm_vma_cache_discard();
	mm_fork_page->forks--;
}

static void forget_parent(void)
{
	mm_sources_reset();
	mm_vma_close();
	mm_vma_cache_reset();
}

static void after_fork_in_child(void)
{
	/* If the kernel has wiped the page, an earlier handler may have begun a generation. */
	if (mm_fork_page->forks)
		memset(mm_fork_page, 0, sizeof(*mm_fork_page));
	/* At once, since the parent's descriptors would keep its registrations alive. */
	if (!mm_generation())
		forget_parent();
}

static bool kernel_wipes;

static void init(void)
{
	struct mm_fork_page *page = mm_map(mm_page_size);

	if (!page)
		return;
	kernel_wipes = !mm_syscall(SYS_madvise, page, mm_page_size, MADV_WIPEONFORK);
	mm_fork_page = page;
	initialised = !pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* _Fork() and clone() run no handler, so this does not rely on after_fork_in_child(). */
static void begin_generation(void)
{
	static uint32_t generations;

	forget_parent();
	mm_notifier_reset();
	mm_table_reset(mm_sources);
	mm_hits_reset();
	mm_stats_reset();
	mm_fork_page->wiped_by_kernel = kernel_wipes;
	mm_fork_page->generation = ++generations;
}

int mm_control_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init);
	if (!initialised)
		return -ENOMEM;
	mm_mutex_lock(&mm_fork_page->control, MM_CONTROL_LOCK);
	if (!mm_generation())
		begin_generation();
	return 0;
}

void mm_control_unlock(void)
{
	mm_mutex_unlock(&mm_fork_page->control, MM_CONTROL_LOCK);
}
