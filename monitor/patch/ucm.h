/* SPDX-License-Identifier: BSD-2-Clause */
/* Subscribes to the events of UCX's patcher, libucm. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* From ucm/api/ucm.h. */
#define MM_UCM_SUBSCRIBE "ucm_set_event_handler"
#define MM_UCM_VM_UNMAPPED (1 << 17)
#define MM_UCM_MEM_TYPE_FREE (1 << 21)

/* Both kinds of event begin like this. */
struct mm_ucm_event {
	void *address;
	size_t size;
};

typedef void mm_ucm_handler(int type, struct mm_ucm_event *event, void *arg);

struct mm_ucm_subscription {
	int event;
	mm_ucm_handler *handler;
	void *with; /* the libucm that has it */
};

/* `function` is libucm's MM_UCM_SUBSCRIBE, or NULL. This never makes UCX install a hook. */
bool mm_ucm_subscribe(struct mm_ucm_subscription *subscription, void *function);
