// SPDX-License-Identifier: BSD-2-Clause
#include "gpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

void *gpu_driver;
struct standin *gpu;

void *gpu_library(const char *file)
{
	char path[PATH_MAX];
	void *library;

	snprintf(path, sizeof(path), "%s/%s", LIBRARIES, file);
	library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	if (!library)
		cr_fatal("%s", dlerror());
	return library;
}

void *gpu_symbol(void *library, const char *name)
{
	void *symbol = dlsym(library, name);

	cr_assert(ne(ptr, symbol, NULL));
	return symbol;
}

void gpu_load(const char *file)
{
	gpu_driver = gpu_library(file);
	gpu = gpu_symbol(gpu_driver, "standin");
}

void gpu_call_with(const char *name, long a, long b, long c)
{
	int (*function)(long a, long b, long c) = gpu_symbol(gpu_driver, name);

	cr_assert(zero(int, function(a, b, c)), "%s()", name);
}

char *gpu_allocate(void)
{
	char *p = NULL;

	gpu_call("cuMemAlloc_v2", &p, LEN);
	return p;
}

char *gpu_allocate_host(void)
{
	char *p = NULL;

	gpu_call("cuMemHostAlloc", &p, LEN, 0);
	return p;
}

void gpu_free(const char *symbol, void *address)
{
	unsigned int before = gpu->frees;

	cr_assert(zero(int, ((standin_free *)gpu_symbol(gpu_driver, symbol))(address, LEN)));
	cr_assert(eq(uint, gpu->frees, before + 1));
}
