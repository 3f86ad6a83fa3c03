// SPDX-License-Identifier: BSD-2-Clause
/* A forked child and the stand-in driver. */
#include "watcher.h"

static void free_in_child(const void *unused)
{
	cr_assert(watcher_sees_symbol("cuMemFree_v2"));
	cr_assert(watcher_state_is(true, ""));
}

Test(fork, child_sees_frees)
{
	need_threads_after_fork();
	gpu_load(GPU_DRIVER);
	watcher_open("patch");
	cr_assert(zero(int, cases_fork(free_in_child, NULL)));
}

static void decline_in_child(const void *device)
{
	watcher_check_declined(device, MM_GPU_MEMORY);
}

Test(fork, child_declines_device_memory)
{
	need_threads_after_fork();
	gpu_load(GPU_DRIVER);
	watcher_open("off");
	client_check_monitor();
	cr_assert(zero(int, cases_fork(decline_in_child, gpu_allocate())));
}
