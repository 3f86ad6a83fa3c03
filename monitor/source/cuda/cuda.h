/* SPDX-License-Identifier: BSD-2-Clause */
/* The CUDA source: the driver's frees, seen before the memory goes. */
#pragma once

#include "base/base.h"
#include "patch/check.h"

extern struct mm_sentry mm_cuda_sentry;

/* Under the control lock, before each new watch. Returns whether the driver's frees are seen. */
bool mm_cuda_survey(enum mm_cuda_mode mode);

/* Whether the driver has been written to since, so that frees may have been missed. */
static inline bool mm_cuda_changed(void)
{
	return mm_sentry_alarmed(&mm_cuda_sentry);
}
