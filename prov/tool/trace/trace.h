/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of libmemmon-trace.so share, by file. */
#pragma once

#include <infiniband/verbs.h>

#include "base/base.h"
#include "ring.h"

/* ring.c: the writer's side of the ring. */

/* Returns whether this process is being traced. */
bool mm_ring_ready(void);

/* Stamps an event and adds it. Safe in a hook. */
void mm_ring_write(struct mm_event *event);

/* Keeps the end of a name that is too long, since that is where paths differ. Safe in a hook. */
#define MM_COPY_NAME(array, name) mm_copy_name(array, sizeof(array), name)
void mm_copy_name(char *field, size_t size, const char *name);

/* call.c: one call of libibverbs, from the wrapper's entry to its event. */

#define MM_EXPORT __attribute__((visibility("default")))

struct mm_traced {
	struct mm_event event;
	bool outermost; /* libibverbs calls itself, and only the program's call is traced */
};

/* These belong in the wrapper, whose name and caller they take. */
#define MM_BEGIN(kind, device) mm_call_begin(__func__, kind, device, __builtin_return_address(0))

/* Begins a call, and only then evaluates the arguments of `end`, among which is the real call. */
#define MM_TRACE(kind, device, end, ...) \
	({ \
		struct mm_traced traced = MM_BEGIN(kind, device); \
		end(&traced, __VA_ARGS__); \
	})

struct mm_traced mm_call_begin(const char *name, enum mm_event_kind kind,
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

/* watch.c: keeps memmon's sources running, and watches what is registered. */

/* `event` describes a registration that pins its pages. Both functions keep errno. */
void mm_trace_watch(const void *mr, const struct mm_event *event);

/* Returns whether the registration was known. */
bool mm_trace_unwatch(const void *mr);

/* regions.c: ends a call that registers. `pins` is for ordinary memory, not paged on demand. */
struct ibv_mr *mm_region_made(struct mm_traced *call, const struct ibv_pd *pd, struct ibv_mr *mr,
			      const void *addr, size_t len, bool pins);

/* extended.c: the verbs that are inline functions, and call through a table in the context. */

/* Puts wrappers in the table, unless they are there. Keeps errno. */
void mm_extended_wrap(struct ibv_context *context);

/* Ends a call that makes a queue pair. */
struct ibv_qp *mm_qp_made(struct mm_traced *call, struct ibv_qp *qp);
