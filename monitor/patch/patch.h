/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Patches a function in a running program. One instruction is replaced with a jump to a nearby
 * stub, which calls a handler and runs what was displaced. A patch is never taken out again.
 */
#pragma once

#include "base/base.h"
#include "check.h"
#include "scan.h"

#define MM_MAX_SITES 4

enum mm_point {
	MM_AT_ENTRY, /* with three arguments in place; a call that returns at once may pass by */
	MM_AT_SYSCALLS, /* at each system call instruction */
};

/* The registers of a call. The CPU's gate lays this out. */
struct mm_call {
	long number; /* of a system call; a handler that makes the call leaves its result here */
	long args[6];
};

/* Returns true if it has made the system call itself. An entry's handler returns false. */
typedef bool mm_handler(struct mm_call *call);

struct mm_function {
	uintptr_t address;
	size_t size;
	const uint8_t *original; /* its bytes before anybody wrote to them */
};

/* Offsets in a function. The stub runs the instructions from `start` up to `resume`. */
struct mm_site {
	size_t start, resume;
};

struct mm_plan {
	size_t count;
	struct mm_site sites[MM_MAX_SITES];
};

struct mm_patch {
	struct mm_function function;
	struct mm_plan plan;
	uint8_t *patched; /* the function's bytes with memmon's jumps, once the stubs exist */
};

enum mm_owner { MM_NOBODY, MM_MEMMON, MM_OTHER };

/* Two of the reasons for failing, which callers can compare by address. */
extern const char mm_patch_forbidden[]; /* policy forbids writable code */
extern const char mm_patch_taken[]; /* someone else has patched the function */

/*
 * mm_patch_find() and mm_patch_apply() run under the control lock, and return NULL or the reason
 * for failing. A function that cannot be patched at every site stays untouched.
 */

/* Finds the function at this address, and its original bytes. `size` may be 0 if unknown. */
const char *mm_patch_find(struct mm_patch *patch, const void *address, size_t size);

/* Patches the function, unless it differs from its original bytes. */
const char *mm_patch_apply(struct mm_patch *patch, enum mm_point point, mm_handler *handler);

/* After the last of those calls for now: unmaps the file that they have read. */
void mm_patch_done(void);

enum mm_owner mm_patch_owner(const struct mm_patch *patch);

/* Where another patcher's jump leads, or 0; and the path of the library there, or NULL. */
uintptr_t mm_patch_leads_to(const struct mm_patch *patch);
const char *mm_patch_other_owner(const struct mm_patch *patch);

/* Records in the statistics who has patched the function, and whether its calls are seen. */
void mm_patch_publish(const struct mm_patch *patch, const char *name, bool seen);
