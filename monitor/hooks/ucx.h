/* SPDX-License-Identifier: BSD-2-Clause */
/* UCX's own events, for the calls that its patches make past libc's syscall(). */
#pragma once

#include <stdbool.h>

/* Subscribes to unmaps, if the loaded library at `path` is UCX's patcher. Never loads it. */
bool mm_ucx_subscribe(const char *path);
