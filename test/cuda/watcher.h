/* SPDX-License-Identifier: BSD-2-Clause */
/* A client of memmon.h that has asked for CUDA's frees. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"
#include "gpu.h"

static inline void watcher_open(const char *mode)
{
	if (strcmp(mode, "off") != 0)
		need_hooks();
	setenv("FI_MEMMON_CUDA", mode, 1);
	client_open("auto");
}

static inline bool watcher_state_is(bool running, const char *words)
{
	const struct mm_source_state *state = &memmon_private_stats()->sources[MM_BY_CUDA];

	return (state->status == MM_RUNNING) == running &&
	       (*words ? !!strstr(state->note, words) : !*state->note);
}

/* Whether a free of new device memory makes the watch of its last page stale, and no other. */
static inline bool watcher_sees(standin_free *release)
{
	struct memmon_watch *below = client_watch(gpu_allocate(), LEN);
	char *p = gpu_allocate();
	struct memmon_watch *last = client_watch(p + LEN - PAGE, PAGE);
	struct memmon_watch *above = client_watch(gpu_allocate(), LEN);

	errno = EDOM;
	cr_assert(zero(int, release(p, LEN)));
	cr_assert(eq(int, errno, EDOM));
	cr_assert(memmon_valid(below));
	cr_assert(memmon_valid(above));
	return !memmon_valid(last);
}

static inline bool watcher_sees_symbol(const char *name)
{
	return watcher_sees(gpu_symbol(gpu_driver, name));
}

/* Asserts that a range is declined with ENOTSUP, and counted under the reason. */
static inline void watcher_check_declined(const void *addr, enum mm_reason reason)
{
	uint64_t before = memmon_private_stats()->declined[reason];

	cr_assert(eq(int, client_refusal(addr, LEN), ENOTSUP));
	cr_assert(eq(u64, memmon_private_stats()->declined[reason], before + 1));
}
