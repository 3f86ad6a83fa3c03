/* SPDX-License-Identifier: BSD-2-Clause */
/* A client of memmon.h, for tests that need no libfabric. */
#pragma once

#include "memory.h"
#include "private.h"
#include "process.h"

extern struct memmon *client;

/* Opens `client`. Each source named must work, unless this machine rules it out. */
void client_open(const char *sources);

/* The same, after variant_apply(). */
void client_open_as(const struct variant *variant);

struct memmon_watch *client_watch(const void *addr, size_t len);

/* The error with which a range is declined, as a positive number; 0 if it is not. */
int client_refusal(const void *addr, size_t len);

/* A fresh buffer can be watched, stays valid, and is stale after munmap(). */
void client_check_monitor(void);

/* The same for an inline madvise(), on a given or a fresh buffer. Both need make_bypassing(). */
void client_check_inline(void *p, size_t len);
void client_check_kernel(void);
