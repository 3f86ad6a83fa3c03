/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads the stand-in driver as a program would. */
#pragma once

#include "memory.h"
#include "standin.h"

extern void *gpu_driver;
extern struct standin *gpu;

/* With RTLD_LOCAL, from the folder of the test's libraries. */
void *gpu_library(const char *file);
void *gpu_symbol(void *library, const char *name);

#define GPU_DRIVER "libcuda.so.standin.so"
#define GPU_UNFIT_DRIVER "libcuda.so.unfit.so"

void gpu_load(const char *file);

/* Calls one of the driver's functions, which must succeed. It takes up to three words. */
#define gpu_call(...) GPU_CALL(__VA_ARGS__, 0, 0, 0)
#define GPU_CALL(name, a, b, c, ...) gpu_call_with(name, (long)(a), (long)(b), (long)(c))
void gpu_call_with(const char *name, long a, long b, long c);

/* LEN bytes of device memory, and of pinned host memory from the driver's pool. */
char *gpu_allocate(void);
char *gpu_allocate_host(void);

/* Calls one of the stand-in's functions that free, and checks that the call arrives. */
void gpu_free(const char *symbol, void *address);
