// SPDX-License-Identifier: BSD-2-Clause
#include "ucm.h"

#include <dlfcn.h>

#define EVENT_FLAG_NO_INSTALL (1 << 24)

typedef signed char set_event_handler(int events, int priority, mm_ucm_handler *handler, void *arg);

bool mm_ucm_subscribe(struct mm_ucm_subscription *subscription, const char *path)
{
	void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	set_event_handler *set = library ? dlsym(library, "ucm_set_event_handler") : NULL;

	/* The handle is kept, so that the library stays with our handler in it. */
	if (set && set != subscription->with &&
	    !set(subscription->event | EVENT_FLAG_NO_INSTALL, 0, subscription->handler, NULL))
		subscription->with = set;
	else if (library)
		dlclose(library);
	/* A failed lookup leaves an error that the program would take for its own. */
	dlerror();
	return set && set == subscription->with;
}
