// SPDX-License-Identifier: BSD-2-Clause
#include "adopt.h"

#include <dlfcn.h>

#include "frees.h"
#include "objects.h"
#include "patch/ucm.h"

/* UCX reports before the free, and gives a size of 1 where it could not learn it. */
static void on_free(int type, struct mm_ucm_event *event, void *arg)
{
	mm_cuda_release((uintptr_t)event->address, event->size > 1 ? event->size : 0);
}

/* No self-test: even a free that fails would spoil a graph that another thread is capturing. */
bool mm_cuda_adopt(const char *path)
{
	static struct mm_ucm_subscription frees = { MM_UCM_MEM_TYPE_FREE, on_free };
	void *library = path && mm_objects_named(path, "libucm_cuda")
				? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
				: NULL;
	/* It links with libucm. The handle is kept, so that both stay with our handler in them. */
	bool adopted = library && mm_ucm_subscribe(&frees, dlsym(library, MM_UCM_SUBSCRIBE));

	/* A failed lookup leaves an error that the program would take for its own. */
	dlerror();
	return adopted;
}
