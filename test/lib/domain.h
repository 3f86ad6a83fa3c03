/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A verbs domain for tests. With domain_verbs.c it needs a device and verifies by RDMA read. With
 * domain_standin.c it runs anywhere, on a stand-in for libibverbs, and verifies by key.
 */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_ext.h>
#include <stdlib.h>

#include "memory.h"
#include "trial.h"

extern const bool domain_is_real;

/* An unconnected domain can register, but domain_caches() and domain_is_current() need more. */
void domain_open_unconnected(struct mm_loopback *loopback);
void domain_open(struct mm_loopback *loopback);

/* Registers and uses a buffer. Returns whether it stays in the cache. */
bool domain_caches(struct mm_loopback *loopback, void *addr, size_t len, int timeout_ms);

/* Whether the device gets a buffer's new pages, replaced since domain_caches(). */
bool domain_is_current(struct mm_loopback *loopback, void *addr, size_t len);

/* How long domain_caches() waits for a hit that is due. */
#define CACHE_TIMEOUT_MS 2000

/* Makes libfabric load its providers, as a runtime's fi_getinfo() does. */
static inline void load_providers(void)
{
	struct fi_param *parameters;
	int count;

	cr_assert(zero(int, fi_getparams(&parameters, &count)));
	fi_freeparams(parameters);
}

/* Imports a monitor as Open MPI does. */
static inline int import_monitor(struct fid_mem_monitor *monitor, uint64_t flags)
{
	struct fid *cache;
	int ret;

	cr_assert(zero(int, fi_open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL)));
	ret = fi_import_fid(cache, &monitor->fid, flags);
	cr_assert(zero(int, fi_close(cache)));
	return ret;
}

static struct fid_mem_monitor *first_import;
static int (*stock_bind)(struct fid *fid, struct fid *bound, uint64_t flags);

static inline int note_import(struct fid *fid, struct fid *bound, uint64_t flags)
{
	first_import = first_import ?: (struct fid_mem_monitor *)bound;
	return stock_bind(fid, bound, flags);
}

/* Opens the first domain, and returns memmon's monitor, for a test that plays libfabric's part. */
static inline struct fid_mem_monitor *domain_open_with_plugin(struct mm_loopback *loopback)
{
	struct fid *cache;

	cr_assert(zero(int, fi_open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL)));
	stock_bind = cache->ops->bind;
	cache->ops->bind = note_import;
	domain_open(loopback);
	cr_assert(zero(int, fi_close(cache)));
	cr_assert(ne(ptr, first_import, NULL));
	return first_import;
}

static inline uint64_t domain_key(struct mm_loopback *loopback, const void *addr, size_t len)
{
	uint64_t key = 0;

	cr_assert(zero(int, mm_loopback_key(loopback, addr, len, &key)));
	return key;
}

/* Whether the whole suite is being run on verbs' own cache. */
static inline bool verbs_keeps_its_cache(void)
{
	return !strcmp(getenv("FI_MEMMON_CACHE") ?: "", "provider");
}

static inline char *domain_cached_buffer(struct mm_loopback *loopback)
{
	char *p = fresh(LEN);

	cr_assert(domain_caches(loopback, p, LEN, CACHE_TIMEOUT_MS));
	return p;
}

/* Asserts that a buffer is cached, and that its registration is not served after munmap(). */
static inline void domain_check_monitor(struct mm_loopback *loopback)
{
	char *p = domain_cached_buffer(loopback);

	replace(p, LEN);
	cr_assert(domain_is_current(loopback, p, LEN));
}
