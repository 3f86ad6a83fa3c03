// SPDX-License-Identifier: BSD-2-Clause
#include "gpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include "memory.h"

void *gpu_driver;
struct standin *gpu;

void *gpu_library(const char *file)
{
	char path[PATH_MAX];
	void *library;

	snprintf(path, sizeof(path), "%s/%s", LIBRARIES, file);
	library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	if (!library)
		cases_fail("%s", dlerror());
	return library;
}

void *gpu_symbol(void *library, const char *name)
{
	void *symbol = dlsym(library, name);

	CHECK(symbol);
	return symbol;
}

void gpu_load(const char *file)
{
	gpu_driver = gpu_library(file);
	gpu = gpu_symbol(gpu_driver, "standin");
}

char *gpu_allocate(void)
{
	gpu->allocation.size = LEN;
	return gpu->allocation.start = fresh(3 * LEN) + LEN;
}

void gpu_free(const char *symbol, void *address)
{
	unsigned int before = gpu->frees;

	CHECK(!((standin_free *)gpu_symbol(gpu_driver, symbol))(address, LEN));
	CHECK(gpu->frees == before + 1);
}
