// SPDX-License-Identifier: BSD-2-Clause
#include "sys.h"

#define TIMEOUT (50 * MM_MILLISECOND)
/* Signals and rivals restart the wait, so the tries are limited too. */
#define MAX_TRIES 1000

/* One step both locks and names the owner: a signal handler can never find it held by nobody. */
static bool try(struct mm_mutex *lock)
{
	pthread_t nobody = 0;

	return atomic_compare_exchange_strong(&lock->owner, &nobody, pthread_self());
}

static bool take(struct mm_mutex *lock, long timeout)
{
	for (int tries = 0; !try(lock); tries += timeout != MM_FOREVER) {
		/* Sequentially consistent: the owner sees this, or the next try sees it gone. */
		lock->contended = true;
		if (try(lock))
			break;
		if (tries == MAX_TRIES || !mm_wait(&lock->contended, true, timeout))
			return false;
	}
	return true;
}

void mm_mutex_lock(struct mm_mutex *lock)
{
	take(lock, MM_FOREVER);
}

bool mm_mutex_timedlock(struct mm_mutex *lock)
{
	return !pthread_equal(mm_read_once(&lock->owner), pthread_self()) && take(lock, TIMEOUT);
}

void mm_mutex_unlock(struct mm_mutex *lock)
{
	lock->owner = 0;
	if (lock->contended && atomic_exchange(&lock->contended, false))
		mm_wake(&lock->contended);
}
