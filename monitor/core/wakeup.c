// SPDX-License-Identifier: BSD-2-Clause
/* Wakes the notifier. A release does this, so it makes a system call only if the state changes. */
#include "core.h"

alignas(64) _Atomic uint32_t mm_wakeup;

void mm_wake_notifier(bool urgent)
{
	uint32_t idle = MM_IDLE;

	if (urgent ? atomic_exchange(&mm_wakeup, MM_URGENT) != MM_URGENT
		   : mm_wakeup == MM_IDLE &&
			     atomic_compare_exchange_strong(&mm_wakeup, &idle, MM_TIMED))
		mm_wake(&mm_wakeup);
}
