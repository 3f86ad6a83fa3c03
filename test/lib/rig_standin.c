// SPDX-License-Identifier: BSD-2-Clause
#include "rig.h"
#include "standin.h"

const bool rig_is_real = false;

/* The newest key when this thread last primed a buffer: only later ones have the new pages. */
static _Thread_local uint32_t primed;

void rig_open_domain(struct mm_loopback *loopback)
{
	int ret = standin_open(loopback);

	if (ret)
		cases_fail("%s: %s", loopback->failed, fi_strerror(-ret));
}

void rig_open(struct mm_loopback *loopback)
{
	rig_open_domain(loopback);
}

bool rig_prime(struct mm_loopback *loopback, void *addr, size_t len, int patience_ms)
{
	int cached = mm_loopback_cached(loopback, addr, len, patience_ms);

	CHECK(cached >= 0);
	primed = standin_registrations();
	return cached;
}

bool rig_current(struct mm_loopback *loopback, void *addr, size_t len)
{
	return rig_key(loopback, addr, len) > primed;
}
