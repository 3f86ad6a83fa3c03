/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The self-test: call a function with an address that no real call has, and see whether the call
 * arrives. One that arrives never enters the kernel, and one that does not is invalid there.
 */
#pragma once

#include "patch/patch.h"

extern long mm_probe_anchor;

#define MM_PROBE ((long)&mm_probe_anchor + 1)

static inline bool mm_probe_is(const struct mm_call *call)
{
	return call->args[0] == MM_PROBE || call->args[1] == MM_PROBE;
}

/* For handlers. */
bool mm_probe_answer(struct mm_call *call);
void mm_probe_heard_by_ucx(void);

/* Under the control lock. Whether the call arrived in a hook of ours, as system call `number`. */
bool mm_probe(uintptr_t function, long number, const long args[6]);

/* Whether UCX reported the last probe of munmap(). */
bool mm_probe_reached_ucx(void);

/*
 * Only for a brk() that we have patched ourselves. It stores its result, which would race with
 * another thread's malloc(), so this probe never returns to it.
 */
bool mm_probe_break(uintptr_t function);
