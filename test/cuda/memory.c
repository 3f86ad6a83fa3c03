// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each kind of CUDA's memory. These cases use only the driver's public functions. They are built
 * for the stand-in and, with REAL_DRIVER, for libcuda.so.1, where they skip without a GPU.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "watcher.h"

/* Too large for the driver's pool of pinned memory. */
#define LARGE (4UL << 20)

#ifdef REAL_DRIVER
static void load_driver(void)
{
	void *context = NULL;
	int device = 0;

	gpu_driver = dlopen("libcuda.so.1", RTLD_LAZY);
	if (!gpu_driver || ((int (*)(unsigned int))gpu_symbol(gpu_driver, "cuInit"))(0))
		cr_skip("no NVIDIA GPU here");
	gpu_call("cuDeviceGet", &device, 0);
	gpu_call("cuDevicePrimaryCtxRetain", &context, device);
	gpu_call("cuCtxSetCurrent", context);
}

static void need_devices(void)
{
}
#else
static void load_driver(void)
{
	gpu_load(GPU_DRIVER);
}

/* Makes files with the devices' names, in a /dev that only this thread sees. */
static void need_devices(void)
{
	static const char *const names[] = { "/dev/nvidiactl", "/dev/nvidia-uvm" };

	if ((unshare(CLONE_NEWNS) && unshare(CLONE_NEWUSER | CLONE_NEWNS)) ||
	    mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/dev", "tmpfs", 0, NULL))
		cr_skip("no mount namespace here");
	for (size_t i = 0; i < MM_COUNT(names); i++) {
		int fd = open(names[i], O_RDWR | O_CREAT, 0600);

		if (fd < 0)
			cr_skip("no file can be made in the namespace");
		cr_assert(zero(int, ftruncate(fd, (off_t)LARGE)));
		close(fd);
	}
}
#endif

static const struct variant kernels[] = { { "auto" }, { "auto", .no_query = true } };

/* memmon starts first, as it does where a job opens its domain before it touches the GPU. */
static void begin(const struct variant *variant, const char *mode)
{
	variant_apply(variant);
	watcher_open(mode);
	client_check_monitor();
	load_driver();
}

static char *allocate_host(size_t size, unsigned int flags)
{
	char *p = NULL;

	gpu_call("cuMemHostAlloc", &p, size, flags);
	return p;
}

VARIANTS(memory, device_memory_is_declined_without_the_source, kernels)
ParameterizedTest(struct variant *variant, memory, device_memory_is_declined_without_the_source)
{
	begin(variant, "off");
	watcher_check_declined(gpu_allocate(), MM_GPU_MEMORY);
	client_check_monitor();
}

VARIANTS(memory, device_memory_is_watched_with_the_source, kernels)
ParameterizedTest(struct variant *variant, memory, device_memory_is_watched_with_the_source)
{
	begin(variant, "patch");
	cr_assert(watcher_sees_symbol("cuMemFree_v2"));
	client_check_monitor();
}

VARIANTS(memory, pinned_memory_is_watched_without_the_source, kernels)
ParameterizedTest(struct variant *variant, memory, pinned_memory_is_watched_without_the_source)
{
	struct memmon_watch *small, *large;
	char *p = NULL;

	need_hooks();
	begin(variant, "off");
	small = client_watch(gpu_allocate_host(), LEN);
	p = allocate_host(LARGE, 0);
	large = client_watch(p, LARGE);
	gpu_call("cuMemFreeHost", p);
	cr_assert(not(memmon_valid(large)));
	cr_assert(memmon_valid(small));
}

/* As beside a data loader's workers. */
VARIANTS(memory, pinned_memory_is_watched_after_a_fork, kernels)
ParameterizedTest(struct variant *variant, memory, pinned_memory_is_watched_after_a_fork)
{
	struct memmon_watch *watch;
	pid_t child;
	char *p = NULL;

	need_hooks();
	begin(variant, "off");
	gpu_call("cuMemHostAlloc", &p, LARGE, 0);
	memset(p, 1, LARGE);
	child = fork();
	if (!child)
		_exit(0);
	cr_assert(zero(int, wait_for(child)));
	watch = client_watch(p, LARGE);
	gpu_call("cuMemFreeHost", p);
	cr_assert(not(memmon_valid(watch)));
}

VARIANTS(memory, write_combined_memory_is_declined_without_the_source, kernels)
ParameterizedTest(struct variant *variant, memory,
		  write_combined_memory_is_declined_without_the_source)
{
	need_devices();
	begin(variant, "off");
	watcher_check_declined(allocate_host(LARGE, CU_MEMHOSTALLOC_WRITECOMBINED), MM_GPU_MEMORY);
}

VARIANTS(memory, write_combined_memory_is_watched_with_the_source, kernels)
ParameterizedTest(struct variant *variant, memory, write_combined_memory_is_watched_with_the_source)
{
	struct memmon_watch *watch;
	char *p = NULL;

	need_devices();
	begin(variant, "on");
	p = allocate_host(LARGE, CU_MEMHOSTALLOC_WRITECOMBINED);
	watch = client_watch(p, LEN);
	gpu_call("cuMemFreeHost", gpu_allocate_host());
	cr_assert(memmon_valid(watch));
	gpu_call("cuMemFreeHost", p);
	cr_assert(not(memmon_valid(watch)));
	cr_assert(eq(u64, memmon_private_stats()->invalidated[MM_BY_CUDA], 1));
}

static void check_managed(const struct variant *variant, const char *mode)
{
	char *p = NULL;

	need_devices();
	begin(variant, mode);
	gpu_call("cuMemAllocManaged", &p, LARGE, CU_MEM_ATTACH_GLOBAL);
	watcher_check_declined(p + LEN, MM_MANAGED_MEMORY);
}

VARIANTS(memory, managed_memory_is_declined_with_the_source, kernels)
ParameterizedTest(struct variant *variant, memory, managed_memory_is_declined_with_the_source)
{
	check_managed(variant, "on");
}

Test(memory, managed_memory_is_declined_although_all_files_are_allowed)
{
	setenv("FI_MEMMON_FILES", "on", 1);
	check_managed(kernels, "off");
}

/* The driver knows no size for memory that a graph allocates. */
Test(memory, free_during_graph_capture_spares_other_watches)
{
	struct memmon_watch *ordinary, *pinned, *below, *above, *captured;
	char *host = fresh(LEN), *p = NULL;
	void *stream = NULL, *graph;

	begin(kernels, "patch");
	ordinary = client_watch(host, LEN);
	pinned = client_watch(gpu_allocate_host(), LEN);
	below = client_watch(gpu_allocate(), LEN);
	gpu_call("cuStreamCreate", &stream, 0);
	/* The mode is CU_STREAM_CAPTURE_MODE_RELAXED, which allows cuMemAlloc() meanwhile. */
	gpu_call("cuStreamBeginCapture_v2", stream, 2);
	gpu_call("cuMemAllocAsync", &p, LEN, stream);
	captured = client_watch(p + LEN - PAGE, PAGE);
	above = client_watch(gpu_allocate(), LEN);
	gpu_call("cuMemFreeAsync", p, stream);
	gpu_call("cuStreamEndCapture", stream, &graph);
	cr_assert(not(memmon_valid(captured)));
	cr_assert(memmon_valid(ordinary));
	cr_assert(memmon_valid(pinned));
	cr_assert(memmon_valid(below));
	cr_assert(memmon_valid(above));
}
