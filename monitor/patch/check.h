/* SPDX-License-Identifier: BSD-2-Clause */
/* The patch check: each hit compares the functions that sources rely on with how they last read. */
#pragma once

#include "base/base.h"

#define MM_MAX_CHECKED_WORDS 160

struct mm_patch;

/* Eight bytes hold the start of any jump, after an endbr64 too, and of its target. */
typedef uint64_t __attribute__((aligned(1), may_alias)) mm_code_word;

extern struct mm_patch_check {
	_Atomic size_t count;
	struct {
		const volatile mm_code_word *code;
		_Atomic uint64_t expected;
	} words[MM_MAX_CHECKED_WORDS];
} mm_patch_check;

/* Under the control lock: checks this function's entry and patches from now on, as they are. */
void mm_patch_check_add(const struct mm_patch *patch);

/*
 * Under the control lock, and after a flush: accepts all checked code as it is, once it has stopped
 * changing. Another patcher writes to one function after the other.
 */
void mm_patch_check_accept(void);

static inline __attribute__((no_sanitize_thread)) bool mm_patches_changed(void)
{
	/* Acquire: the words below the count are filled in. */
	size_t count = atomic_load_explicit(&mm_patch_check.count, memory_order_acquire);
	uint64_t difference = 0;

	/* Acquire: whoever sees new bytes accepted also sees the flush that came before. */
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		difference |= *mm_patch_check.words[i].code ^
			      atomic_load_explicit(&mm_patch_check.words[i].expected,
						   memory_order_acquire);
	return difference;
}
