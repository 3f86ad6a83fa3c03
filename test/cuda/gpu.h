/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads the stand-in driver as a program would. */
#pragma once

#include "standin.h"

extern void *gpu_driver;
extern struct standin *gpu;

/* With RTLD_LOCAL, from the folder of the test's libraries. */
void *gpu_library(const char *file);
void *gpu_symbol(void *library, const char *name);

#define GPU_DRIVER "libcuda.so.standin.so"
#define GPU_UNFIT_DRIVER "libcuda.so.unfit.so"

void gpu_load(const char *file);

/* LEN bytes that the driver knows, between as many on each side that it does not. */
char *gpu_allocate(void);

/* Calls one of the driver's symbols, and checks that the call arrives. */
void gpu_free(const char *symbol, void *address);
