// SPDX-License-Identifier: BSD-2-Clause
/* The handlers run in the program's thread, on its way into the driver, and may call the driver. */
#include <errno.h>

#include "cuda.h"

/* From NVIDIA's cuda.h. A call returns 0 for success. */
enum { RANGE_START_ADDR = 11, RANGE_SIZE };
typedef int get_attributes(unsigned int count, int *attributes, void **values, uintptr_t address);
typedef int get_range(uintptr_t *start, size_t *size, uintptr_t address);

static get_attributes *_Atomic attributes_of;
static get_range *_Atomic range_of;

void mm_cuda_frees_init(const struct dl_phdr_info *driver)
{
	attributes_of = mm_symbol_address(driver, mm_symbol(driver, "cuPointerGetAttributes"));
	range_of = mm_symbol_address(driver, mm_symbol(driver, "cuMemGetAddressRange_v2"));
}

/* Empty if the driver does not know the address. cuPointerGetAttributes() needs no context. */
static struct mm_range allocation_at(uintptr_t address)
{
	int wanted[] = { RANGE_START_ADDR, RANGE_SIZE };
	uintptr_t start = 0;
	size_t size = 0;
	void *values[] = { &start, &size };

	/*
	 * For a pointer that it does not know, cuPointerGetAttributes() succeeds and gives zeros.
	 */
	if (attributes_of && !attributes_of(MM_COUNT(wanted), wanted, values, address) &&
	    address - start < size)
		return mm_pages(start, size);
	if (range_of && !range_of(&start, &size, address) && address - start < size)
		return mm_pages(start, size);
	return (struct mm_range){ 0, 0 };
}

struct search {
	bool device;
	uintptr_t from;
	struct mm_range lowest;
};

static void note_lowest(struct memmon_watch *watch, struct mm_range pages, void *arg)
{
	struct search *search = arg;
	bool same_kind = search->device ? watch->sources & MM_SOURCE(MM_BY_CUDA)
					: watch->kind & (MM_SHARED | MM_NVIDIA);

	if (same_kind && watch->state == MM_WATCH_LIVE && pages.start >= search->from &&
	    (mm_range_empty(search->lowest) || pages.start < search->lowest.start))
		search->lowest = pages;
}

/*
 * The pages of the lowest live watch of device memory, or of pinned host memory, from an address.
 */
static struct mm_range next_watch(uintptr_t from, bool device)
{
	struct search search = { device, from };

	if (mm_generation() && mm_table_timedlock()) {
		mm_table_each((struct mm_range){ from, UINTPTR_MAX }, note_lowest, &search);
		mm_table_unlock();
	}
	return search.lowest;
}

/*
 * The driver gives no size for some allocations, such as a graph's during capture. One starts at
 * the freed address, is all device memory or all pinned host memory, and ends before the next
 * allocation that the driver knows. So the watches of its kind up to there go stale.
 */
static void release_unknown_size(uintptr_t address)
{
	bool device = mm_cuda_no_access(address);
	struct mm_range pages = mm_pages(address, 1);

	do {
		mm_table_release(pages, MM_BY_CUDA, MM_REPORTED);
		pages = next_watch(pages.end, device);
	} while (!mm_range_empty(pages) && allocation_at(pages.start).start <= address);
}

void mm_cuda_release(uintptr_t address, size_t size)
{
	int saved_errno = errno;
	struct mm_range pages;

	/* Programs free a null pointer to initialise the driver. */
	if (!address)
		return;
	pages = size ? mm_pages(address, size) : allocation_at(address);
	if (mm_range_empty(pages))
		release_unknown_size(address);
	else
		mm_table_release(pages, MM_BY_CUDA, MM_REPORTED);
	errno = saved_errno;
}

static bool on_free(struct mm_call *call)
{
	mm_cuda_release((uintptr_t)call->args[0], 0);
	return false;
}

static bool on_unmap(struct mm_call *call)
{
	mm_cuda_release((uintptr_t)call->args[0], (size_t)call->args[1]);
	return false;
}

/* A context frees its allocations as it ends, and cuMemFree() before CUDA 3.2 took 32 bits. */
static bool on_unknown(struct mm_call *call)
{
	mm_table_release(MM_EVERYTHING, MM_BY_CUDA, MM_REPORTED);
	return false;
}

const struct mm_cuda_form mm_cuda_forms[MM_CUDA_FORMS] = {
	{ "cuMemFree_v2", "cuMemFree", 3020, on_free },
	{ "cuMemFreeHost", "cuMemFreeHost", 2000, on_free },
	{ "cuMemFreeAsync", "cuMemFreeAsync", 11020, on_free },
	{ "cuMemFreeAsync_ptsz", "cuMemFreeAsync", 11020, on_free, .per_thread = true },
	{ "cuMemUnmap", "cuMemUnmap", 10020, on_unmap },
	{ "cuIpcCloseMemHandle", "cuIpcCloseMemHandle", 4010, on_free },
	{ "cuCtxDestroy_v2", "cuCtxDestroy", 4000, on_unknown },
	{ "cuDevicePrimaryCtxReset_v2", "cuDevicePrimaryCtxReset", 11000, on_unknown },
	{ "cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease", 11000, on_unknown },
	{ "cuMemFree", "cuMemFree", 2000, on_unknown },
	{ "cuMemFreeHost_v2", "cuMemFreeHost", 3020, on_free },
	{ "cuCtxDestroy", "cuCtxDestroy", 2000, on_unknown },
	{ "cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxReset", 7000, on_unknown },
	{ "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxRelease", 7000, on_unknown },
};
