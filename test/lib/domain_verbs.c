// SPDX-License-Identifier: BSD-2-Clause
#include "domain.h"

const bool domain_is_real = true;

static int need(const struct mm_loopback *loopback, int ret)
{
	if (ret < 0)
		cr_fatal("%s: %s", loopback->failed, fi_strerror(-ret));
	return ret;
}

void domain_open_unconnected(struct mm_loopback *loopback)
{
	struct fi_info *hints = mm_loopback_hints(FI_EP_MSG);

	hints->addr_format = FI_SOCKADDR_IN;
	need(loopback, mm_loopback_open_domain(loopback, hints));
}

void domain_open(struct mm_loopback *loopback)
{
	domain_open_unconnected(loopback);
	need(loopback, mm_loopback_connect(loopback));
}

bool domain_caches(struct mm_loopback *loopback, void *addr, size_t len, int timeout_ms)
{
	cr_assert(domain_is_current(loopback, addr, len));
	return need(loopback, mm_loopback_cached(loopback, addr, len, timeout_ms));
}

bool domain_is_current(struct mm_loopback *loopback, void *addr, size_t len)
{
	return need(loopback, mm_loopback_reads_current(loopback, addr, len));
}
