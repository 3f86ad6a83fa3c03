/* SPDX-License-Identifier: BSD-2-Clause */
/* The patch check: each hit compares the functions that sources rely on with how they last read. */
#pragma once

#include "base/base.h"

#define MM_MAX_CHECKED_WORDS 160
#define MM_WORDS_PER_STEP 8

struct mm_patch;

/* Eight bytes hold the start of any jump, after an endbr64 too, and of its target. */
typedef uint64_t __attribute__((aligned(1), may_alias)) mm_code_word;

/* Adding the words up takes a third of the instructions that comparing them would. */
extern struct mm_patch_check {
	_Atomic uint64_t sum;
	_Atomic size_t count; /* a multiple of MM_WORDS_PER_STEP; the spare ones point to a zero */
	const mm_code_word *_Atomic words[MM_MAX_CHECKED_WORDS];
} mm_patch_check;

/* Under the control lock: checks this function's entry and patches from now on, as they are. */
void mm_patch_check_add(const struct mm_patch *patch);

/*
 * Under the control lock, and after a flush: accepts all checked code as it is, once it has stopped
 * changing. Another patcher writes to one function after the other.
 */
void mm_patch_check_accept(void);

/* May also say yes while a word is being added, which costs a flush and nothing else. */
static inline __attribute__((no_sanitize_thread)) bool mm_patches_changed(void)
{
	/* Acquire: whoever sees new bytes accepted also sees the flush that came before. */
	uint64_t rest = atomic_load_explicit(&mm_patch_check.sum, memory_order_acquire);
	/* Acquire: the words below the count are filled in. */
	size_t count = atomic_load_explicit(&mm_patch_check.count, memory_order_acquire);

	for (size_t step = 0; step != count; step += MM_WORDS_PER_STEP) {
#pragma GCC unroll 8
		for (size_t i = 0; i < MM_WORDS_PER_STEP; i++)
			rest -= *mm_read_once(&mm_patch_check.words[step + i]);
	}
	return rest;
}
