// SPDX-License-Identifier: BSD-2-Clause
#include "ucx.h"

#include <dlfcn.h>
#include <string.h>

#include "probe.h"
#include "table.h"

/* From ucm/api/ucm.h. */
#define EVENT_VM_UNMAPPED (1 << 17)
#define EVENT_FLAG_NO_INSTALL (1 << 24)

struct unmap_event {
	void *address;
	size_t size;
};

typedef void event_handler(int type, struct unmap_event *event, void *arg);
typedef signed char set_event_handler(int events, int priority, event_handler *handler, void *arg);

static void on_unmap(int type, struct unmap_event *event, void *arg)
{
	if ((long)event->address == MM_PROBE)
		mm_probe_heard_by_ucx();
	else
		mm_table_release(mm_pages((uintptr_t)event->address, event->size), MM_BY_MEMHOOKS,
				 MM_WILL_DISCARD);
}

bool mm_ucx_subscribe(const char *path)
{
	static set_event_handler *subscribed;
	void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	set_event_handler *set = library ? dlsym(library, "ucm_set_event_handler") : NULL;
	Dl_info info;

	/* A library that merely links with UCX finds the symbol too. */
	if (set && (!dladdr(set, &info) || strcmp(info.dli_fname, path) != 0))
		set = NULL;
	/* The handle is kept, so that the library stays with our handler in it. */
	if (set && set != subscribed &&
	    !set(EVENT_VM_UNMAPPED | EVENT_FLAG_NO_INSTALL, 0, on_unmap, NULL))
		subscribed = set;
	else if (library)
		dlclose(library);
	/* A failed lookup leaves an error that the program would take for its own. */
	dlerror();
	return set && set == subscribed;
}
