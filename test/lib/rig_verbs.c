// SPDX-License-Identifier: BSD-2-Clause
#include "rig.h"

const bool rig_is_real = true;

static int need(const struct mm_loopback *loopback, int ret)
{
	if (ret < 0)
		cases_fail("%s: %s", loopback->failed, fi_strerror(-ret));
	return ret;
}

void rig_open_domain(struct mm_loopback *loopback)
{
	struct fi_info *hints = mm_loopback_hints(FI_EP_MSG);

	hints->addr_format = FI_SOCKADDR_IN;
	need(loopback, mm_loopback_open_domain(loopback, hints));
}

void rig_open(struct mm_loopback *loopback)
{
	rig_open_domain(loopback);
	need(loopback, mm_loopback_connect(loopback));
}

bool rig_prime(struct mm_loopback *loopback, void *addr, size_t len, int patience_ms)
{
	CHECK(rig_current(loopback, addr, len));
	return need(loopback, mm_loopback_cached(loopback, addr, len, patience_ms));
}

bool rig_current(struct mm_loopback *loopback, void *addr, size_t len)
{
	return need(loopback, mm_loopback_reads_current(loopback, addr, len));
}
