/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for libibverbs, for fast tests and timing only. It lets the real verbs provider and
 * its real cache run without a device. It pins nothing, and its keys count up from 1.
 * A program that links it must export its symbols.
 */
#pragma once

#include <rdma/fi_domain.h>

#include "trial.h"

int standin_open(struct mm_loopback *loopback);

/* The newest key, which is also the number of registrations so far. */
uint32_t standin_registrations(void);
uint32_t standin_deregistrations(void);

/* These run inside each registration, once it has its key; and inside each deregistration. */
extern void (*_Atomic standin_while_pinning)(void), (*_Atomic standin_while_unpinning)(void);

/*
 * Before the first registration: has the stand-in refuse what the kernel would, for the rights of a
 * range's first and last page or for more than `limit` bytes of locked memory, and keep a record.
 */
void standin_be_strict(size_t limit);

struct standin_region {
	const char *addr;
	size_t len;
	unsigned int access; /* enum ibv_access_flags */
	_Atomic bool live;
};

const struct standin_region *standin_region(uint64_t key);
