/* SPDX-License-Identifier: BSD-2-Clause */
/* A client of memmon.h, for tests that need no libfabric. */
#pragma once

#include "memory.h"
#include "private.h"
#include "process.h"

extern struct memmon *client;

/* Opens `client`. Each source named must work, unless this machine rules it out. */
void client_open(const char *sources);

struct memmon_watch *client_watch(const void *addr, size_t len);

/* The error with which a range is declined, as a positive number; 0 if it is not. */
int client_refusal(const void *addr, size_t len);

/* A fresh buffer can be watched, stays valid, and is stale after munmap(). */
void client_check_monitor(void);

/* The same for a release that only the kernel sees. */
void client_check_kernel(void);
