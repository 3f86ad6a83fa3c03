// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "private.h"
#include "trace.h"

static _Thread_local unsigned int depth;

/* A program can find our wrapper of a function that its libibverbs is too old for. */
static void *missing(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

void *mm_call_real(void *_Atomic *known, const char *name)
{
	void *function = *known, *verbs;

	if (function)
		return function;
	function = dlsym(RTLD_NEXT, name);
	/* Open MPI loads it out of RTLD_NEXT's sight. The handle also keeps it from unloading. */
	verbs = dlopen("libibverbs.so.1", RTLD_LAZY | (function ? RTLD_NOLOAD : 0));
	if (!function && verbs)
		function = dlsym(verbs, name);
	*known = function ? function : (void *)missing;
	return *known;
}

struct mm_traced mm_call_begin(const char *name, enum mm_event_kind kind,
			       const struct ibv_context *device, const void *caller)
{
	int saved_errno = errno;
	struct mm_traced call = { .event = { .kind = kind, .device = (uintptr_t)device },
				  .outermost = !depth++ && mm_ring_ready() };
	struct link_map *object;
	Dl_info info;

	/* The wrappers in extended.c cannot have the names of the inline functions. */
	MM_COPY_NAME(call.event.call, strstr(name, "ibv_"));
	if (call.outermost && dladdr1(caller, &info, (void **)&object, RTLD_DL_LINKMAP)) {
		/* For the program, dladdr() gives argv[0], which need not be a path. */
		MM_COPY_NAME(call.event.library, object->l_name[0]
							 ? info.dli_fname
							 : (const char *)getauxval(AT_EXECFN));
		/* The byte before the return address makes addr2line name the call's line. */
		call.event.offset = (uintptr_t)caller - 1 - object->l_addr;
	}
	errno = saved_errno;
	return call;
}

void mm_call_end(struct mm_traced *call, int error)
{
	depth--;
	if (!call->outermost)
		return;
	call->event.error = error;
	/* A release that came before this call must come before it in the trace. */
	memmon_private_drain();
	mm_ring_write(&call->event);
}

void *mm_call_made(struct mm_traced *call, void *object)
{
	call->event.object = (uintptr_t)object;
	mm_call_end(call, object ? 0 : errno ?: EIO);
	return object;
}

int mm_call_destroyed(struct mm_traced *call, uintptr_t object, int ret)
{
	call->event.object = object;
	call->event.flags |= MM_EVENT_ENDS;
	/* Some return the error, and some leave it in errno. */
	mm_call_end(call, ret == -1 ? errno ?: EIO : abs(ret));
	return ret;
}

/* The program's last releases may still be on their way. */
__attribute__((destructor)) static void finish(void)
{
	memmon_private_drain();
}
