/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A verbs domain for tests. Linked with rig_verbs.c it needs a device and judges by RDMA read.
 * Linked with rig_standin.c it runs anywhere, on a stand-in for libibverbs, and judges by key.
 */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include "loopback.h"
#include "memory.h"

extern const bool rig_is_real;

/* A domain that can register, and one that can also judge. */
void rig_open_domain(struct mm_loopback *loopback);
void rig_open(struct mm_loopback *loopback);

/* Registers and uses a buffer. Returns whether it stays in the cache. */
bool rig_prime(struct mm_loopback *loopback, void *addr, size_t len, int patience_ms);

/* After a primed buffer's pages were replaced: whether the device gets the new ones. */
bool rig_current(struct mm_loopback *loopback, void *addr, size_t len);

#define RIG_PATIENCE_MS 2000

/* Makes libfabric load its providers, as a runtime's fi_getinfo() does. */
static inline void rig_load(void)
{
	struct fi_param *parameters;
	int count;

	CHECK(!fi_getparams(&parameters, &count));
	fi_freeparams(parameters);
}

/* As Open MPI does it. */
static inline int rig_import(struct fid_mem_monitor *monitor, uint64_t flags)
{
	struct fid *cache;
	int ret;

	CHECK(!fi_open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL));
	ret = fi_import_fid(cache, &monitor->fid, flags);
	CHECK(!fi_close(cache));
	return ret;
}

static inline uint64_t rig_key(struct mm_loopback *loopback, const void *addr, size_t len)
{
	uint64_t key = 0;

	CHECK(!mm_loopback_key(loopback, addr, len, &key));
	return key;
}

static inline char *rig_cached_buffer(struct mm_loopback *loopback)
{
	char *p = fresh(LEN);

	CHECK(rig_prime(loopback, p, LEN, RIG_PATIENCE_MS));
	return p;
}

/* The whole promise, once: a buffer is cached, and is not served after munmap(). */
static inline void rig_check_monitor(struct mm_loopback *loopback)
{
	char *p = rig_cached_buffer(loopback);

	replace(p, LEN);
	CHECK(rig_current(loopback, p, LEN));
}
