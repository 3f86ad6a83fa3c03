// SPDX-License-Identifier: BSD-2-Clause
#include "domain.h"
#include "standin.h"

const bool domain_is_real = false;

/* The newest key at this thread's last domain_caches(): only later ones have the new pages. */
static _Thread_local uint32_t newest;

void domain_open_unconnected(struct mm_loopback *loopback)
{
	int ret = standin_open(loopback);

	if (ret)
		cr_fatal("%s: %s", loopback->failed, fi_strerror(-ret));
}

void domain_open(struct mm_loopback *loopback)
{
	domain_open_unconnected(loopback);
}

bool domain_caches(struct mm_loopback *loopback, void *addr, size_t len, int timeout_ms)
{
	int cached = mm_loopback_cached(loopback, addr, len, timeout_ms);

	cr_assert(ge(int, cached, 0));
	newest = standin_registrations();
	return cached;
}

bool domain_is_current(struct mm_loopback *loopback, void *addr, size_t len)
{
	return domain_key(loopback, addr, len) > newest;
}
