/* SPDX-License-Identifier: BSD-2-Clause */
/* UCX's own events, for the driver's functions that UCX has patched. */
#pragma once

#include <stdbool.h>

/* Subscribes to frees, if the loaded library at `path` is UCX's module for CUDA. */
bool mm_cuda_adopt(const char *path);
