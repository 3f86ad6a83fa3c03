// SPDX-License-Identifier: BSD-2-Clause
#include "rig.h"

const bool rig_is_real = true;

static int need(const struct mm_wire *wire, int ret)
{
	if (ret < 0)
		cases_fail("%s: %s", wire->failed, fi_strerror(-ret));
	return ret;
}

void rig_open_domain(struct mm_wire *wire)
{
	struct fi_info *hints = mm_wire_hints(FI_EP_MSG);

	hints->addr_format = FI_SOCKADDR_IN;
	need(wire, mm_wire_open_domain(wire, hints));
}

void rig_open(struct mm_wire *wire)
{
	rig_open_domain(wire);
	need(wire, mm_wire_connect(wire));
}

bool rig_prime(struct mm_wire *wire, void *addr, size_t len, int patience_ms)
{
	CHECK(rig_current(wire, addr, len));
	return need(wire, mm_wire_cached(wire, addr, len, patience_ms));
}

bool rig_current(struct mm_wire *wire, void *addr, size_t len)
{
	return need(wire, mm_wire_reads_current(wire, addr, len));
}
