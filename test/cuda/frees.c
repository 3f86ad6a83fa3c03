// SPDX-License-Identifier: BSD-2-Clause
/* Each way of freeing, and each order of loading, with the stand-in driver. */
#include <dlfcn.h>

#include "watcher.h"

static struct memmon_watch *doomed;

static void begin(void)
{
	gpu_load(GPU_DRIVER);
	watcher_open("patch");
	cr_assert(watcher_state_is(true, ""));
}

static void check_stale_by_now(void)
{
	cr_assert(not(memmon_valid(doomed)));
}

static const struct {
	const char *symbol;
	bool exact;
} forms[] = {
	{ "cuMemFree_v2", true },
	{ "cuMemFreeHost", true },
	{ "cuMemFreeAsync", true },
	{ "cuMemFreeAsync_ptsz", true },
	{ "cuMemUnmap", true },
	{ "cuIpcCloseMemHandle", true },
	{ "cuMemFree" },
	{ "cuCtxDestroy_v2" },
	{ "cuDevicePrimaryCtxReset_v2" },
	{ "cuDevicePrimaryCtxRelease_v2" },
};

ParameterizedTestParameters(frees, seen_before_the_memory_goes)
{
	for (size_t row = 0; row < MM_COUNT(forms); row++)
		variant_add(NULL, row, forms[row].symbol);
	return variants_added();
}

ParameterizedTest(struct variant *variant, frees, seen_before_the_memory_goes)
{
	char *p;

	begin();
	p = gpu_allocate();
	doomed = client_watch(p + PAGE, PAGE);
	gpu->freeing = check_stale_by_now;
	gpu_free(forms[variant->row].symbol, p);
	cr_assert(eq(u64, memmon_private_stats()->invalidated[MM_BY_CUDA], 1));
}

ParameterizedTestParameters(frees, spares_neighbours)
{
	for (size_t row = 0; forms[row].exact; row++)
		variant_add(NULL, row, forms[row].symbol);
	return variants_added();
}

ParameterizedTest(struct variant *variant, frees, spares_neighbours)
{
	begin();
	cr_assert(watcher_sees_symbol(forms[variant->row].symbol));
}

/* As a static runtime does, and before memmon has started. */
Test(frees, pointers_from_cuGetProcAddress)
{
	standin_get_address *ask;
	void *plain, *per_thread;

	gpu_load(GPU_DRIVER);
	ask = gpu_symbol(gpu_driver, "cuGetProcAddress");
	cr_assert(zero(int, ask("cuMemFree", &plain, 12000, 0)));
	cr_assert(zero(int, ask("cuMemFreeAsync", &per_thread, 12000, 2)));
	cr_assert(ne(ptr, plain, gpu_symbol(gpu_driver, "cuMemFree_v2")));
	watcher_open("patch");
	cr_assert(watcher_sees(plain));
	cr_assert(watcher_sees(per_thread));
}

Test(frees, size_is_asked_in_two_ways)
{
	begin();
	gpu->hides_attributes = true;
	cr_assert(watcher_sees_symbol("cuMemFree_v2"));
	gpu->hides_attributes = false;
	gpu->hides_range = true;
	cr_assert(watcher_sees_symbol("cuMemFree_v2"));
}

/* Host memory is mapped first, and so lies above the driver's pools. */
static void check_unknown_size(char *(*allocate)(void), char *(*other)(void), const char *symbol)
{
	struct memmon_watch *ordinary, *other_kind, *below, *last, *above;
	char *host = fresh(LEN), *p;

	begin();
	ordinary = client_watch(host, LEN);
	other_kind = client_watch(other(), LEN);
	below = client_watch(allocate(), LEN);
	p = allocate();
	last = client_watch(p + LEN - PAGE, PAGE);
	above = client_watch(allocate(), LEN);
	gpu->hides_attributes = gpu->hides_range = true;
	gpu_free(symbol, p);
	cr_assert(not(memmon_valid(last)));
	cr_assert(not(memmon_valid(above)));
	cr_assert(memmon_valid(below));
	cr_assert(memmon_valid(other_kind));
	cr_assert(memmon_valid(ordinary));
}

Test(frees, unknown_size_takes_only_device_memory_above)
{
	check_unknown_size(gpu_allocate, gpu_allocate_host, "cuMemFree_v2");
}

Test(frees, unknown_size_takes_only_pinned_memory_above)
{
	check_unknown_size(gpu_allocate_host, gpu_allocate, "cuMemFreeHost");
}

Test(frees, null_pointer_frees_nothing)
{
	begin();
	doomed = client_watch(gpu_allocate(), LEN);
	cr_assert(eq(int, ((standin_free *)gpu_symbol(gpu_driver, "cuMemFree_v2"))(NULL, 0),
		     CUDA_ERROR_INVALID_VALUE));
	cr_assert(memmon_valid(doomed));
}

static void *_Atomic told;

static void tell(void *context, const void *addr, size_t len)
{
	told = (void *)addr;
}

Test(frees, off_until_a_client_asks)
{
	struct memmon_attr attr = { sizeof(attr), MEMMON_CUDA, tell };
	char *p;

	gpu_load(GPU_DRIVER);
	watcher_open("off");
	p = gpu_allocate_host();
	doomed = client_watch(p, LEN);
	gpu_free("cuMemFreeHost", p);
	cr_assert(memmon_valid(doomed));
	cr_assert(eq(u32, memmon_private_stats()->sources[MM_BY_CUDA].status, MM_NOT_CHOSEN));
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(zero(int, memmon_open(&attr, &client)));
	p = gpu_allocate();
	client_watch(p, LEN);
	gpu_free("cuMemFree_v2", p);
	while (told != p)
		usleep(1000);
}

Test(frees, driver_comes_after_a_watch)
{
	struct memmon_watch *older;

	watcher_open("on");
	older = client_watch(fresh(LEN), LEN);
	cr_assert(watcher_state_is(false, "not loaded"));
	cr_assert(zero(ptr, dlopen(LIBRARIES "/" GPU_DRIVER, RTLD_LAZY | RTLD_NOLOAD)));
	gpu_load(GPU_DRIVER);
	cr_assert(watcher_sees_symbol("cuMemFree_v2"));
	cr_assert(watcher_state_is(true, ""));
	cr_assert(memmon_valid(older));
	cr_assert(zero(ptr, dlerror()));
}

Test(frees, driver_is_closed_and_opened_again)
{
	watcher_open("on");
	cr_assert(zero(int, dlclose(gpu_library(GPU_DRIVER))));
	client_check_monitor();
	cr_assert(watcher_state_is(false, "not loaded"));
	for (int round = 0; round < 2; round++) {
		gpu_load(GPU_DRIVER);
		cr_assert(watcher_sees_symbol("cuMemFreeHost"));
		cr_assert(zero(int, dlclose(gpu_driver)));
		client_check_monitor();
	}
}

Test(frees, second_driver_stops_the_source)
{
	begin();
	doomed = client_watch(gpu_allocate(), LEN);
	gpu_library(GPU_UNFIT_DRIVER);
	client_check_monitor();
	cr_assert(watcher_state_is(false, "two drivers"));
	cr_assert(not(memmon_valid(doomed)));
	watcher_check_declined(gpu_allocate(), MM_GPU_MEMORY);
}
