/* SPDX-License-Identifier: BSD-2-Clause */
/* UCX's own events, for the calls that its patches make past libc's syscall(). */
#pragma once

#include "patch/patch.h"

/* Subscribes to unmaps, if it is UCX that has patched this function. */
bool mm_ucx_subscribe(const struct mm_patch *patch);
