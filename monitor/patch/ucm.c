// SPDX-License-Identifier: BSD-2-Clause
#include "ucm.h"

#define EVENT_FLAG_NO_INSTALL (1 << 24)

typedef signed char set_event_handler(int events, int priority, mm_ucm_handler *handler, void *arg);

bool mm_ucm_subscribe(struct mm_ucm_subscription *subscription, void *function)
{
	set_event_handler *set = function;

	if (set && set != subscription->with &&
	    !set(subscription->event | EVENT_FLAG_NO_INSTALL, 0, subscription->handler, NULL))
		subscription->with = set;
	return set && set == subscription->with;
}
