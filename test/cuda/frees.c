// SPDX-License-Identifier: BSD-2-Clause
/* Each way of freeing, and each order of loading, with the stand-in driver. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "watcher.h"

static struct memmon_watch *doomed;

static void begin(void)
{
	gpu_load(GPU_DRIVER);
	watcher_open("patch");
	CHECK(watcher_state_is(true, ""));
}

static void check_stale_by_now(void)
{
	CHECK(!memmon_valid(doomed));
}

static void seen_before_the_memory_goes(const void *symbol)
{
	char *p;

	begin();
	p = gpu_allocate();
	doomed = client_watch(p + PAGE, PAGE);
	gpu->freeing = check_stale_by_now;
	gpu_free(symbol, p);
	CHECK(memmon_private_stats()->invalidated[MM_BY_CUDA] == 1);
}

static void spares_neighbours(const void *symbol)
{
	begin();
	CHECK(watcher_sees_symbol(symbol));
}

__attribute__((constructor)) static void add_symbols(void)
{
	static const char *const exact[] = { "cuMemFree_v2",   "cuMemFreeHost",
					     "cuMemFreeAsync", "cuMemFreeAsync_ptsz",
					     "cuMemUnmap",     "cuIpcCloseMemHandle" };
	static const char *const broad[] = { "cuMemFree", "cuCtxDestroy_v2",
					     "cuDevicePrimaryCtxReset_v2",
					     "cuDevicePrimaryCtxRelease_v2" };

	for (size_t i = 0; i < MM_COUNT(exact); i++) {
		cases_add(seen_before_the_memory_goes, exact[i], "seen/%s", exact[i]);
		cases_add(spares_neighbours, exact[i], "spares_neighbours/%s", exact[i]);
	}
	for (size_t i = 0; i < MM_COUNT(broad); i++)
		cases_add(seen_before_the_memory_goes, broad[i], "seen/%s", broad[i]);
}

/* As a static runtime does, and before memmon has started. */
CASE(pointers_from_cuGetProcAddress)
{
	standin_get_address *ask;
	void *plain, *per_thread;

	gpu_load(GPU_DRIVER);
	ask = gpu_symbol(gpu_driver, "cuGetProcAddress");
	CHECK(!ask("cuMemFree", &plain, 12000, 0) && !ask("cuMemFreeAsync", &per_thread, 12000, 2));
	CHECK(plain != gpu_symbol(gpu_driver, "cuMemFree_v2"));
	watcher_open("patch");
	CHECK(watcher_sees(plain) && watcher_sees(per_thread));
}

CASE(size_is_asked_in_two_ways_or_assumed)
{
	struct memmon_watch *below, *far;
	char *p;

	begin();
	gpu->hides_attributes = true;
	CHECK(watcher_sees_symbol("cuMemFree_v2"));
	gpu->hides_range = true;
	p = gpu_allocate();
	below = client_watch(p - PAGE, PAGE);
	far = client_watch(p + LEN, PAGE);
	gpu_free("cuMemFree_v2", p);
	CHECK(memmon_valid(below) && !memmon_valid(far));
}

CASE(null_pointer_frees_nothing)
{
	begin();
	doomed = client_watch(gpu_allocate(), LEN);
	CHECK(((standin_free *)gpu_symbol(gpu_driver, "cuMemFree_v2"))(NULL, 0) ==
	      STANDIN_INVALID_VALUE);
	CHECK(memmon_valid(doomed));
}

static void *_Atomic told;

static void tell(void *context, const void *addr, size_t len)
{
	told = (void *)addr;
}

CASE(off_until_a_client_asks)
{
	struct memmon_attr attr = { sizeof(attr), MEMMON_CUDA, tell };
	char *p;

	gpu_load(GPU_DRIVER);
	watcher_open("off");
	CHECK(!watcher_sees_symbol("cuMemFree_v2") && watcher_state_is(false, "not chosen"));
	CHECK(!memmon_close(client) && !memmon_open(&attr, &client));
	p = gpu_allocate();
	client_watch(p, LEN);
	gpu_free("cuMemFree_v2", p);
	while (told != p)
		usleep(1000);
}

CASE(driver_comes_after_a_watch)
{
	struct memmon_watch *older;

	watcher_open("on");
	older = client_watch(fresh(LEN), LEN);
	CHECK(watcher_state_is(false, "not loaded"));
	CHECK(!dlopen(LIBRARIES "/" GPU_DRIVER, RTLD_LAZY | RTLD_NOLOAD));
	gpu_load(GPU_DRIVER);
	CHECK(watcher_sees_symbol("cuMemFree_v2") && watcher_state_is(true, ""));
	CHECK(memmon_valid(older) && !dlerror());
}

CASE(driver_is_closed_and_opened_again)
{
	watcher_open("on");
	CHECK(!dlclose(gpu_library(GPU_DRIVER)));
	client_check_monitor();
	CHECK(watcher_state_is(false, "not loaded"));
	for (int round = 0; round < 2; round++) {
		gpu_load(GPU_DRIVER);
		CHECK(watcher_sees_symbol("cuMemFreeHost") && !dlclose(gpu_driver));
		client_check_monitor();
	}
}

CASE(second_driver_ends_the_promise)
{
	begin();
	doomed = client_watch(gpu_allocate(), LEN);
	gpu_library(GPU_UNFIT_DRIVER);
	client_check_monitor();
	CHECK(watcher_state_is(false, "two drivers") && !memmon_valid(doomed));
}

static void free_in_child(const void *unused)
{
	CHECK(watcher_sees_symbol("cuMemFree_v2") && watcher_state_is(true, ""));
}

CASE(forked_child_sees_frees)
{
	need_threads_after_fork();
	begin();
	CHECK(!cases_fork(free_in_child, NULL));
}

/* A file of the device's name, in a /dev that only this process sees. */
CASE(pinned_host_memory_is_accepted_only_while_frees_are_seen)
{
	char *p;
	int fd;

	if ((unshare(CLONE_NEWNS) && unshare(CLONE_NEWUSER | CLONE_NEWNS)) ||
	    mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/dev", "tmpfs", 0, NULL))
		cases_skip("no mount namespace here");
	fd = open("/dev/nvidiactl", O_RDWR | O_CREAT, 0600);
	if (fd < 0)
		cases_skip("no file can be made in the namespace");
	CHECK(!ftruncate(fd, (off_t)LEN));
	p = mmap(NULL, LEN, RW, MAP_SHARED, fd, 0);
	watcher_open("on");
	CHECK(client_refusal(p, LEN) == ENOTSUP);
	gpu_load(GPU_DRIVER);
	doomed = client_watch(p, LEN);
	gpu_free("cuMemFreeHost", gpu_allocate());
	CHECK(memmon_valid(doomed));
	gpu->allocation.start = p;
	gpu_free("cuMemFreeHost", p);
	CHECK(!memmon_valid(doomed));
}
