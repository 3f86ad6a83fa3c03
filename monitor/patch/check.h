/* SPDX-License-Identifier: BSD-2-Clause */
/* Notices, on every hit, that someone has written to a function that a source relies on. */
#pragma once

#include "base/base.h"
#include "patch.h"

#define MM_MAX_POSTS 96

/* Eight bytes hold the start of any jump, after an endbr64 too, and of its target. */
typedef uint64_t __attribute__((aligned(1), may_alias)) mm_code_word;

struct mm_sentry {
	_Atomic size_t count;
	struct {
		const volatile mm_code_word *code;
		_Atomic uint64_t expected;
	} posts[MM_MAX_POSTS];
};

/* Under the control lock: watches the entry and the patched instructions, as they are now. */
void mm_sentry_post(struct mm_sentry *sentry, const struct mm_patch *patch);
void mm_sentry_accept(struct mm_sentry *sentry);

/* Returns once the code has stopped changing: a stranger patches one function after another. */
void mm_sentry_await_calm(struct mm_sentry *sentry);

static inline __attribute__((no_sanitize_thread)) bool mm_sentry_alarmed(struct mm_sentry *sentry)
{
	/* Acquire: posts below the count are filled in. */
	size_t count = atomic_load_explicit(&sentry->count, memory_order_acquire);
	uint64_t difference = 0;

	/* Acquire: whoever sees new bytes accepted sees the watches that were dropped for them. */
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		difference |=
			*sentry->posts[i].code ^
			atomic_load_explicit(&sentry->posts[i].expected, memory_order_acquire);
	return difference;
}
