// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tells a GPU's memory from the host's. GPU drivers reserve the addresses of device memory as
 * anonymous PROT_NONE memory, and often free and reuse them without a system call. Pinned host
 * memory is shared and anonymous, and keeps its pages until munmap(), so it needs nothing here.
 */
#include <errno.h>
#include <linux/futex.h>

#include "cuda.h"

/* The libraries that allocate device memory for ROCm, and for Intel's Level Zero and OpenCL. */
static const char *const other_drivers[] = { "libhsa-runtime64", "libhsakmt", "libze_intel_gpu",
					     "libigdrcl" };

/* Never cleared: a driver's memory can outlast dlclose(). */
static bool any_vendor, other_vendor;

_Atomic unsigned long mm_gpu_version = 1;

static bool is_other_driver(const char *path)
{
	for (size_t i = 0; i < MM_COUNT(other_drivers); i++)
		if (mm_path_is_named(path, other_drivers[i]))
			return true;
	return false;
}

bool mm_gpu_is_driver(const char *path)
{
	return is_other_driver(path) || mm_path_is_named(path, MM_CUDA_LIBRARY);
}

/* A driver that was loaded under another name still maps its device. */
static bool find_driver(const struct mm_mapping *mapping, void *unused)
{
	other_vendor |= (mapping->kind & MM_EXECUTABLE) && is_other_driver(mapping->name);
	any_vendor |= other_vendor || mm_path_is_named(mapping->name, MM_CUDA_LIBRARY) ||
		      (mapping->kind & MM_NVIDIA) || strstr(mapping->name, "/dev/dri/");
	return true;
}

static bool has_driver(void)
{
	static unsigned long searched_version;
	unsigned long version = mm_gpu_version;

	if (version == searched_version)
		return any_vendor;
	/* Until the mappings can be read, any driver may be there. */
	if (mm_vma_scan(find_driver, NULL))
		return true;
	searched_version = version;
	return any_vendor;
}

/* FUTEX_CMP_REQUEUE reads a word, and with counts of 0 does nothing else, on any kernel. */
bool mm_cuda_no_access(uintptr_t address)
{
	uintptr_t page = mm_pages(address, 1).start;

	return mm_syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, page, 0) == -EFAULT;
}

static bool is_device_memory(const struct mm_request *request)
{
	struct mm_range pages = request->region.pages;

	/* Without hooks on the loader, has_driver() reads /proc/self/maps, so it comes last. */
	if (!(request->region.kind & MM_PRIVATE) || (request->coverage.loader && !has_driver()))
		return false;
	/* The kernel registers a range as device memory or as host memory, never as both. */
	return (mm_cuda_no_access(pages.start) ||
		(request->watch.pinning == MM_UNPINNED && mm_range_len(pages) > mm_page_size &&
		 mm_cuda_no_access(pages.end - 1))) &&
	       has_driver();
}

enum mm_reason mm_cuda_admit(struct mm_request *request)
{
	if (!is_device_memory(request))
		return MM_ACCEPTED;
	/* The mapping does not say which vendor's it is. */
	if (!request->coverage.cuda || other_vendor)
		return MM_GPU_MEMORY;
	request->watch.sources |= MM_SOURCE(MM_BY_CUDA);
	return MM_ACCEPTED;
}
