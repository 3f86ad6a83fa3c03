/* SPDX-License-Identifier: BSD-2-Clause */
/* For the cases that look at what the strict stand-in has registered. */
#pragma once

#include <infiniband/verbs.h>

#include "domain.h"
#include "process.h"
#include "standin.h"

#define ALL_ACCESS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

static inline struct fid_mr *open_mr(struct mm_loopback *loopback, const void *addr, size_t len,
				     uint64_t access)
{
	struct fid_mr *mr;

	cr_assert(zero(int, fi_mr_reg(loopback->domain, addr, len, access, 0, 0, 0, &mr, NULL)));
	return mr;
}

/* Returns the key that it had. */
static inline uint64_t close_mr(struct fid_mr *mr)
{
	uint64_t key = fi_mr_key(mr);

	cr_assert(zero(int, fi_close(&mr->fid)));
	return key;
}

static inline bool is_registered(uint64_t key)
{
	return atomic_load_explicit(&standin_region(key)->live, memory_order_relaxed);
}

static inline uint32_t count_registered(void)
{
	return standin_registrations() - standin_deregistrations();
}

/* The rights that verbs asks of the device without a cache. */
static inline unsigned int rights_of(uint64_t access)
{
	return (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE) ? IBV_ACCESS_LOCAL_WRITE : 0U) |
	       (access & FI_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0U) |
	       (access & FI_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0U);
}
