// SPDX-License-Identifier: BSD-2-Clause
/* Finds the CUDA driver, and the addresses of its functions that free. */
#include <dlfcn.h>

#include "cuda.h"

/* From NVIDIA's cuda.h. Every driver since 11.3 keeps the first form of cuGetProcAddress(). */
enum { LEGACY_STREAM = 1, PER_THREAD_DEFAULT_STREAM };
typedef int get_address(const char *name, void **address, int version, uint64_t flags);
typedef int get_version(int *version);

struct mm_cuda_driver mm_cuda_driver;
static bool second_driver;

static void add(const struct mm_cuda_form *form, void *address)
{
	struct mm_cuda_driver *driver = &mm_cuda_driver;

	for (size_t i = 0; i < driver->count; i++)
		if (driver->entries[i].address == address)
			return;
	if (address)
		driver->entries[driver->count++] = (struct mm_cuda_entry){ form, address };
}

/* The CUDA runtime calls what cuGetProcAddress() returns, which need not be a symbol's address. */
static void add_by_version(get_address *ask, const struct mm_cuda_form *form, int version)
{
	void *address = NULL;

	if (ask && !ask(form->name, &address, version,
			form->per_thread ? PER_THREAD_DEFAULT_STREAM : LEGACY_STREAM))
		add(form, address);
}

static void list_entries(void *handle)
{
	get_address *ask = (get_address *)dlsym(handle, "cuGetProcAddress");
	get_version *version = (get_version *)dlsym(handle, "cuDriverGetVersion");
	int newest = 0;

	if (version && version(&newest))
		newest = 0;
	for (size_t i = 0; i < MM_CUDA_FORMS; i++) {
		const struct mm_cuda_form *form = &mm_cuda_forms[i];

		mm_cuda_driver.exported[i] = dlsym(handle, form->symbol);
		add(form, mm_cuda_driver.exported[i]);
		add_by_version(ask, form, form->version);
		if (newest)
			add_by_version(ask, form, newest);
	}
}

static void consider(void *handle, const char *path)
{
	if (mm_cuda_driver.handle) {
		second_driver |= handle != mm_cuda_driver.handle;
		return;
	}
	mm_cuda_driver.handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	if (!mm_cuda_driver.handle)
		return;
	mm_cuda_frees_init(handle);
	list_entries(handle);
}

const char *mm_cuda_driver_find(void)
{
	second_driver = false;
	if (mm_cuda_each_object(MM_CUDA_LIBRARY, consider))
		return "out of memory";
	if (!mm_cuda_driver.handle)
		return "the program has not loaded the driver";
	if (!mm_cuda_driver.count)
		return "the driver has no known function that frees";
	return second_driver ? "two drivers are loaded" : NULL;
}
