// SPDX-License-Identifier: BSD-2-Clause
/*
 * Subscribes to UCX's events, for the calls that its patches make past every hook of memmon's: an
 * inline brk, and the CUDA driver's frees. This never makes UCX install a hook.
 */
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

/* UCX never unpatches, and so keeps its library loaded. */
static set_event_handler *find_subscribe(uintptr_t address)
{
	struct dl_phdr_info elf;

	return mm_segment_owner(address, &elf)
		       ? mm_symbol_address(&elf, mm_symbol(&elf, MM_UCM_SUBSCRIBE))
		       : NULL;
}

bool mm_ucx_subscribe_libc(const struct mm_patch *patch, mm_ucm_handler *handler)
{
	static set_event_handler *done;

	return subscribe(find_subscribe(mm_patch_leads_to(patch)),
			 MM_UCM_VM_MAPPED | MM_UCM_VM_UNMAPPED, handler, &done);
}

/* The libucm that UCX's modules link; NULL if there are several. */
static set_event_handler *find_only_libucm(void)
{
	set_event_handler *found = NULL;
	uintptr_t libraries[4];
	size_t count = 0;

	for (const struct mm_object *object = NULL; (object = mm_object_named("libucm", object));) {
		if (count == MM_COUNT(libraries))
			return NULL;
		libraries[count++] = object->header.range.start;
	}
	while (count--) {
		set_event_handler *set = find_subscribe(libraries[count]);

		if (set && found)
			return NULL;
		found = set ?: found;
	}
	return found;
}

/* There is no self-test: even a free that fails would spoil a graph that a thread is capturing. */
bool mm_ucx_subscribe_cuda(const struct mm_patch *patch, mm_ucm_handler *handler)
{
	static set_event_handler *done;
	const char *path = mm_patch_other_owner(patch);

	return path && mm_path_is_named(path, "libucm_cuda") &&
	       subscribe(find_only_libucm(), MM_UCM_MEM_TYPE_FREE, handler, &done);
}
