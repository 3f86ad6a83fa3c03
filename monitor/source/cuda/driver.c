// SPDX-License-Identifier: BSD-2-Clause
/* Finds the CUDA driver, and the addresses of its functions that free. */
#include <dlfcn.h>
#include <stdio.h>

#include "cuda.h"

/* From NVIDIA's cuda.h. Every driver since 11.3 keeps the first form of cuGetProcAddress(). */
enum { LEGACY_STREAM = 1, PER_THREAD_DEFAULT_STREAM };
typedef int get_address(const char *name, void **address, int version, uint64_t flags);
typedef int get_version(int *version);

#define LOADER_TIMEOUT (1000 * MM_MILLISECOND)

struct mm_cuda_driver mm_cuda_driver;
const char mm_cuda_not_loaded[] = "the program has not loaded the driver";

/* A request to keep a library loaded. The path belongs to its thread while that runs. */
static struct {
	_Atomic uint32_t running; /* the generation that has started the thread, or 0 */
	_Atomic bool kept;
	char path[PATH_MAX];
} request;

static void add(const struct mm_cuda_form *form, void *address, size_t size)
{
	struct mm_cuda_driver *driver = &mm_cuda_driver;
	size_t i = 0;

	while (i < driver->count && driver->entries[i].address != address)
		i++;
	if (i < driver->count)
		driver->entries[i].size = driver->entries[i].size ?: size;
	else if (address)
		driver->entries[driver->count++] = (struct mm_cuda_entry){ form, address, size };
}

/* The CUDA runtime calls what cuGetProcAddress() returns, which need not be a symbol's address. */
static void add_by_version(get_address *ask, const struct mm_cuda_form *form, int version)
{
	void *address = NULL;

	if (ask && !ask(form->name, &address, version,
			form->per_thread ? PER_THREAD_DEFAULT_STREAM : LEGACY_STREAM))
		add(form, address, 0);
}

static void list_entries(const struct dl_phdr_info *elf)
{
	get_address *ask = mm_symbol_address(elf, mm_symbol(elf, "cuGetProcAddress"));
	get_version *version = mm_symbol_address(elf, mm_symbol(elf, "cuDriverGetVersion"));
	int newest = 0;

	if (version && version(&newest))
		newest = 0;
	for (size_t i = 0; i < MM_CUDA_FORMS; i++) {
		const struct mm_cuda_form *form = &mm_cuda_forms[i];
		const ElfW(Sym) *symbol = mm_symbol(elf, form->symbol);

		mm_cuda_driver.exported[i] = mm_symbol_address(elf, symbol);
		add(form, mm_cuda_driver.exported[i], symbol ? symbol->st_size : 0);
		add_by_version(ask, form, form->version);
		if (newest)
			add_by_version(ask, form, newest);
	}
}

/* dlopen() also waits for the library's constructors. It opens the file to compare inodes. */
static void open_again(void *unused, bool apart)
{
	request.kept = dlopen(request.path, RTLD_LAZY | RTLD_NOLOAD);
}

static void *run_request(void *unused)
{
	mm_run_apart(open_again, NULL);
	request.running = 0;
	mm_wake(&request.running);
	return unused;
}

/*
 * Another thread calls the loader: its lock may be held by a constructor that is registering
 * memory. In a child forked beside dlopen(), the loader's state is never consistent again.
 */
static bool keep_loaded(const char *path)
{
	uint32_t generation = mm_generation();
	pthread_t thread;

	mm_cuda_driver.pending = true;
	if (request.running == generation || _r_debug.r_state != RT_CONSISTENT)
		return false;
	snprintf(request.path, sizeof(request.path), "%s", path);
	request.running = generation;
	if (mm_thread_start(&thread, run_request, NULL)) {
		request.running = 0;
		return false;
	}
	pthread_detach(thread);
	while (request.running && mm_wait(&request.running, generation, LOADER_TIMEOUT))
		continue;
	mm_cuda_driver.pending = request.running;
	return !mm_cuda_driver.pending && request.kept;
}

const char *mm_cuda_driver_find(void)
{
	const struct mm_object *object = mm_object_named(MM_CUDA_LIBRARY, NULL);
	struct dl_phdr_info elf;

	mm_cuda_driver.pending = false;
	if (!object)
		return mm_cuda_not_loaded;
	if (mm_object_named(MM_CUDA_LIBRARY, object))
		return "two drivers are loaded";
	if (!mm_cuda_driver.found) {
		if (!keep_loaded(object->path) ||
		    !mm_segment_owner(object->header.range.start, &elf))
			return mm_cuda_driver.pending
				       ? "the loader is busy"
				       : "the driver has been replaced, or is in another namespace";
		mm_cuda_frees_init(&elf);
		list_entries(&elf);
		mm_cuda_driver.found = true;
	}
	return mm_cuda_driver.count ? NULL : "the driver has no known function that frees";
}
