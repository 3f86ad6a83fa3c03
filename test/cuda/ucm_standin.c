// SPDX-License-Identifier: BSD-2-Clause
/* A stand-in for UCX's module for CUDA, which few packages of UCX have. The test patches it in. */
#include "source/source.h"
#include "standin.h"

#define NO_INSTALL (1 << 24)

unsigned int ucm_standin_calls;
static mm_ucm_handler *subscriber;

signed char ucm_set_event_handler(int events, int priority, mm_ucm_handler *handler, void *arg);
standin_free ucm_standin_free;

signed char ucm_set_event_handler(int events, int priority, mm_ucm_handler *handler, void *arg)
{
	if (subscriber || events != (MM_UCM_MEM_TYPE_FREE | NO_INSTALL))
		return -1;
	subscriber = handler;
	return 0;
}

/* With the size that UCX gives when its own question to the driver has failed. */
int ucm_standin_free(void *address, size_t size)
{
	ucm_standin_calls++;
	if (subscriber)
		subscriber(MM_UCM_MEM_TYPE_FREE, &(struct mm_ucm_event){ address, 1 }, NULL);
	return 0;
}
