// SPDX-License-Identifier: BSD-2-Clause
/*
 * Subscribes to UCX's events, for the calls that its patches make past every hook of memmon's: an
 * inline brk, and the CUDA driver's frees. This never makes UCX install a hook.
 */
#include <dlfcn.h>

#include "source.h"

#define EVENT_FLAG_NO_INSTALL (1 << 24)

typedef signed char set_event_handler(int events, int priority, mm_ucm_handler *handler, void *arg);

/* `done` remembers the libucm that has the handler. */
static bool subscribe(set_event_handler *set, int events, mm_ucm_handler *handler,
		      set_event_handler **done)
{
	if (set && set != *done && !set(events | EVENT_FLAG_NO_INSTALL, 0, handler, NULL))
		*done = set;
	return set && set == *done;
}

/* UCX never unpatches libc, so its library stays loaded. */
bool mm_ucx_subscribe_libc(const struct mm_patch *patch, mm_ucm_handler *handler)
{
	static set_event_handler *done;
	struct dl_phdr_info owner;

	return mm_segment_owner(mm_patch_leads_to(patch), &owner) &&
	       subscribe(mm_symbol_address(&owner, mm_symbol(&owner, MM_UCM_SUBSCRIBE)),
			 MM_UCM_VM_MAPPED | MM_UCM_VM_UNMAPPED, handler, &done);
}

/* There is no self-test: even a free that fails would spoil a graph that a thread is capturing. */
bool mm_ucx_subscribe_cuda(const struct mm_patch *patch, mm_ucm_handler *handler)
{
	static const char module[] = "libucm_cuda";
	static set_event_handler *done;
	const char *path = mm_patch_other_owner(patch);
	void *library = path && !strncmp(basename(path), module, strlen(module))
				? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
				: NULL;
	/*
	 * The module links libucm. Its handle is kept, so that both stay loaded with the handler.
	 */
	bool subscribed = library && subscribe(dlsym(library, MM_UCM_SUBSCRIBE),
					       MM_UCM_MEM_TYPE_FREE, handler, &done);

	/* A failed dlsym() leaves an error that the program would take for its own. */
	dlerror();
	return subscribed;
}
