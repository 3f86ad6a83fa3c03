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

/* Whether a free of a new allocation makes the watch of its last page stale. */
static inline bool watcher_sees(standin_free *release)
{
	char *p = gpu_allocate();
	struct memmon_watch *below = client_watch(p - PAGE, PAGE);
	struct memmon_watch *last = client_watch(p + LEN - PAGE, PAGE);
	struct memmon_watch *above = client_watch(p + LEN, PAGE);

	errno = EDOM;
	CHECK(!release(p, LEN) && errno == EDOM);
	CHECK(memmon_valid(below) && memmon_valid(above));
	return !memmon_valid(last);
}

static inline bool watcher_sees_symbol(const char *name)
{
	return watcher_sees(gpu_symbol(gpu_driver, name));
}
