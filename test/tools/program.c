// SPDX-License-Identifier: BSD-2-Clause
/* A program for run.sh to put under each debugging tool, with an ordinary build of the plugin. */
#include <stdlib.h>

#include "rig.h"

#define LARGE (300UL << 20)

static struct mm_loopback loopback;

static void *check_some(void *unused)
{
	for (int i = 0; i < 10; i++)
		rig_check_monitor(&loopback);
	return unused;
}

CASE(threads_map_register_and_unmap)
{
	pthread_t thread;

	rig_open(&loopback);
	CHECK(!pthread_create(&thread, NULL, check_some, NULL));
	check_some(NULL);
	CHECK(!pthread_join(thread, NULL));
	/* Long enough for the notifier to have its turn. */
	CHECK(!munmap(rig_cached_buffer(&loopback), LEN));
	usleep(50000);
	mm_loopback_close(&loopback);
}

/* Each tool has an allocator of its own, which unmaps past libc. Declining would be right too. */
CASE(the_heap_of_the_tool_is_never_stale)
{
	char *block = malloc(LARGE);
	uintptr_t page = mm_range_round((uintptr_t)block + LARGE / 2, 1, PAGE).start;

	rig_open(&loopback);
	rig_prime(&loopback, (void *)page, PAGE, 0);
	free(block);
	if (mm_syscall(SYS_mincore, page, PAGE, &(char){ 0 }) != -ENOMEM)
		cases_skip("the tool's allocator kept the memory");
	CHECK(mm_syscall(SYS_mmap, page, PAGE, RW, PRIVATE | MAP_FIXED, -1) == (long)page);
	CHECK(rig_current(&loopback, (void *)page, PAGE));
	mm_loopback_close(&loopback);
}
