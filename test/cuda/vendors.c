// SPDX-License-Identifier: BSD-2-Clause
/* Device memory of each vendor's driver, with the stand-in under that driver's name. */
#include <dlfcn.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/mount.h>

#include "watcher.h"

static const char *const drivers[] = { GPU_DRIVER, "libhsa-runtime64.so.standin.so",
				       "libze_intel_gpu.so.standin.so" };

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .no_query = true },
	{ "auto", .bypassing = true },
	{ "auto", .bypassing = true, .no_query = true },
	{ "userfaultfd" },
};

ParameterizedTestParameters(vendors, driver_loaded_late_gets_device_memory_declined)
{
	for (size_t i = 0; i < MM_COUNT(setups); i++)
		for (size_t row = 0; row < MM_COUNT(drivers); row++)
			variant_add(&setups[i], row, drivers[row]);
	return variants_added();
}

ParameterizedTest(struct variant *variant, vendors, driver_loaded_late_gets_device_memory_declined)
{
	client_open_as(variant);
	client_check_monitor();
	gpu_load(drivers[variant->row]);
	watcher_check_declined(gpu_allocate(), MM_GPU_MEMORY);
	client_check_monitor();
}

Test(vendors, no_driver_means_no_device_memory)
{
	char *p = mmap(NULL, LEN, PROT_NONE, PRIVATE, -1, 0);

	watcher_open("off");
	cr_assert(zero(int, client_refusal(p, LEN)));
}

/* A file stands in for the device, on a mount of this process's own. */
Test(vendors, driver_of_another_name_is_known_by_its_device)
{
	int fd;

	if (unshare(CLONE_NEWNS) || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/dev", "tmpfs", 0, NULL))
		cr_skip("no mount namespace here");
	fd = open("/dev/nvidiactl", O_RDWR | O_CREAT, 0600);
	cr_assert(ne(ptr, mmap(NULL, PAGE, RW, MAP_SHARED, fd, 0), MAP_FAILED));
	watcher_open("off");
	watcher_check_declined(mmap(NULL, LEN, PROT_NONE, PRIVATE, -1, 0), MM_GPU_MEMORY);
}

Test(vendors, range_that_ends_in_device_memory_is_declined)
{
	char *p = fresh(LEN);

	gpu_load(GPU_DRIVER);
	watcher_open("off");
	cr_assert(zero(int, mprotect(p + LEN - PAGE, PAGE, PROT_NONE)));
	watcher_check_declined(p, MM_GPU_MEMORY);
	cr_assert(zero(int, client_refusal(p, LEN - PAGE)));
}

/* Nothing tells whose PROT_NONE memory is, and the CUDA source sees only NVIDIA's frees. */
Test(vendors, another_vendor_beside_cuda_gets_device_memory_declined)
{
	gpu_load(GPU_DRIVER);
	watcher_open("on");
	cr_assert(watcher_sees_symbol("cuMemFree_v2"));
	gpu_load(drivers[1]);
	watcher_check_declined(gpu_allocate(), MM_GPU_MEMORY);
}

static void *load_in_another_namespace(void)
{
	void *driver;

	need_no_sanitizer();
	driver = dlmopen(LM_ID_NEWLM, LIBRARIES "/" GPU_DRIVER, RTLD_NOW);
	cr_assert(ne(ptr, driver, NULL), "%s", dlerror());
	return driver;
}

/* Its libc has no hooks, so by default nothing at all would be cached. */
Test(vendors, driver_in_another_namespace_gets_device_memory_declined)
{
	setenv("FI_MEMMON_CUDA", "on", 1);
	client_open("memhooks");
	gpu_driver = load_in_another_namespace();
	watcher_check_declined(gpu_allocate(), MM_GPU_MEMORY);
	cr_assert(watcher_state_is(false, "another namespace"));
}

static sem_t held, released;

/* The loader calls this with its main lock held. */
__attribute__((visibility("default"))) void constructor_runs(void);

void constructor_runs(void)
{
	sem_post(&held);
	sem_wait(&released);
}

static void *load_slowly(void *unused)
{
	return gpu_library("libslow.so");
}

Test(vendors, a_miss_beside_a_constructor_waits_for_no_lock)
{
	pthread_t thread;
	char *p;

	need_no_sanitizer();
	watcher_open("on");
	gpu_load(GPU_DRIVER);
	p = gpu_allocate();
	cr_assert(zero(int, sem_init(&held, 0, 0) || sem_init(&released, 0, 0)));
	cr_assert(zero(int, pthread_create(&thread, NULL, load_slowly, NULL)));
	sem_wait(&held);
	watcher_check_declined(p, MM_GPU_MEMORY);
	client_check_monitor();
	sem_post(&released);
	cr_assert(zero(int, pthread_join(thread, NULL)));
	while (client_refusal(p, LEN))
		usleep(1000);
	cr_assert(watcher_sees_symbol("cuMemFree_v2"));
}
