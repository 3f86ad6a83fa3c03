/* SPDX-License-Identifier: BSD-2-Clause */
/* One call of libibverbs, from the wrapper's entry to its event. */
#pragma once

#include <infiniband/verbs.h>

#include "post.h"

#define MM_EXPORT __attribute__((visibility("default")))

struct mm_traced {
	struct mm_event event;
	bool outermost; /* libibverbs calls itself, and only the program's call is traced */
};

/* Both belong in the wrapper, whose name and caller they take. */
#define MM_BEGIN(call, kind, device) MM_BEGIN_AS(call, __func__, kind, device)
#define MM_BEGIN_AS(call, name, kind, device) \
	mm_call_begin(call, name, kind, device, __builtin_return_address(0))

void mm_call_begin(struct mm_traced *call, const char *name, enum mm_event_kind kind,
		   const struct ibv_context *device, const void *caller);

/* These end a call and return its result, with errno as libibverbs left it. */
void *mm_call_made(struct mm_traced *call, void *object);
int mm_call_destroyed(struct mm_traced *call, uintptr_t object, int ret);
void mm_call_end(struct mm_traced *call, int error);

/* The function that the program would have called without us. */
#define MM_REAL(name) \
	({ \
		static void *_Atomic real; \
		(__typeof__(&(name)))mm_call_real(&real, #name); \
	})

void *mm_call_real(void *_Atomic *known, const char *name);
