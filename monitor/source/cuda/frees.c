// SPDX-License-Identifier: BSD-2-Clause
/* This runs in the program's thread, on its way into the driver. */
#include "frees.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/base.h"
#include "core/core.h"

/* From cuda.h. A call returns 0 for success. */
enum { RANGE_START_ADDR = 11, RANGE_SIZE };
typedef int get_attributes(unsigned int count, int *attributes, void **values, uintptr_t address);
typedef int get_range(uintptr_t *start, size_t *size, uintptr_t address);

static get_attributes *_Atomic attributes_of;
static get_range *_Atomic range_of;

void mm_cuda_frees_init(void *driver)
{
	attributes_of = (get_attributes *)dlsym(driver, "cuPointerGetAttributes");
	range_of = (get_range *)dlsym(driver, "cuMemGetAddressRange_v2");
}

/* The attributes come first, since they need no current context. */
static struct mm_range allocation_at(uintptr_t address)
{
	int wanted[] = { RANGE_START_ADDR, RANGE_SIZE };
	uintptr_t start = 0;
	size_t size = 0;
	void *values[] = { &start, &size };

	/* For a pointer that it does not know, the first succeeds and gives zeros. */
	if (attributes_of && !attributes_of(MM_COUNT(wanted), wanted, values, address) &&
	    address - start < size)
		return mm_pages(start, size);
	if (range_of && !range_of(&start, &size, address) && address - start < size)
		return mm_pages(start, size);
	/* A free is given the start of its allocation. */
	return mm_pages(address, SIZE_MAX);
}

void mm_cuda_release(uintptr_t address, size_t size)
{
	int saved_errno = errno;

	/* Programs free a null pointer to wake the driver. */
	if (address)
		mm_table_release(size ? mm_pages(address, size) : allocation_at(address),
				 MM_BY_CUDA, MM_REPORTED);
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

/* A context takes its allocations with it, and the first cuMemFree() has no host address. */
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
