// SPDX-License-Identifier: BSD-2-Clause
#include "ucx.h"

#include "base/base.h"
#include "core/core.h"
#include "patch/ucm.h"
#include "probe.h"

static void on_unmap(int type, struct mm_ucm_event *event, void *arg)
{
	if ((long)event->address == MM_PROBE)
		mm_probe_heard_by_ucx();
	else
		mm_table_release(mm_pages((uintptr_t)event->address, event->size), MM_BY_MEMHOOKS,
				 MM_WILL_DISCARD);
}

/* UCX never unpatches, so its library stays loaded. */
bool mm_ucx_subscribe(const struct mm_patch *patch)
{
	static struct mm_ucm_subscription unmaps = { MM_UCM_VM_UNMAPPED, on_unmap };
	struct dl_phdr_info owner;

	return mm_segment_owner(mm_patch_leads_to(patch), &owner) &&
	       mm_ucm_subscribe(&unmaps,
				mm_symbol_address(&owner, mm_symbol(&owner, MM_UCM_SUBSCRIBE)));
}
