// SPDX-License-Identifier: BSD-2-Clause
/* A program for run.sh to put under each debugging tool, with an ordinary build of the plugin. */
#include <stdlib.h>

#include "domain.h"

#define LARGE (300UL << 20)

static struct mm_loopback loopback;

static void *check_some(void *unused)
{
	for (int i = 0; i < 10; i++)
		domain_check_monitor(&loopback);
	return unused;
}

Test(program, threads_map_register_and_unmap)
{
	pthread_t thread;

	domain_open(&loopback);
	cr_assert(zero(int, pthread_create(&thread, NULL, check_some, NULL)));
	check_some(NULL);
	cr_assert(zero(int, pthread_join(thread, NULL)));
	/* Long enough for the notifier to have its turn. */
	cr_assert(zero(int, munmap(domain_cached_buffer(&loopback), LEN)));
	usleep(50000);
	mm_loopback_close(&loopback);
}

/* Each tool has an allocator of its own, which unmaps past libc. Declining would be right too. */
Test(program, the_heap_of_the_tool_is_never_stale)
{
	char *block = malloc(LARGE);
	uintptr_t page = mm_range_round((uintptr_t)block + LARGE / 2, 1, PAGE).start;

	domain_open(&loopback);
	domain_caches(&loopback, (void *)page, PAGE, 0);
	free(block);
	if (!syscall(SYS_mincore, page, PAGE, &(char){ 0 }) || errno != ENOMEM)
		cr_skip("the tool's allocator kept the memory");
	/* Without MAP_FIXED, which a hook would take for a release. */
	cr_assert(eq(long, syscall(SYS_mmap, page, PAGE, RW, PRIVATE, -1, 0), (long)page));
	cr_assert(domain_is_current(&loopback, (void *)page, PAGE));
	mm_loopback_close(&loopback);
}
