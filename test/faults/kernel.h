/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel and the allocator as the test build of memmon gets them. */
#pragma once

#include <stdbool.h>

struct request {
	long nr; /* of a system call, or one of those below */
	long args[6];
	long (*perform)(const struct request *request); /* makes the system call after all */
};

enum { ALLOCATION = -1, NEW_THREAD = -2 };

/* If set, sees each request first. Returns true to answer it with `result`. */
extern bool (*_Atomic intercept)(struct request *request, long *result);

/* Calls `intercept`, if it is set. */
bool intercepted(struct request *request, long *result);

/* Allocations that memmon has made and not freed. */
extern _Atomic long allocations;
