// SPDX-License-Identifier: BSD-2-Clause
#include "lock.h"

#define PATIENCE (50 * MM_MILLISECOND)
/* Signals and rivals restart the wait, so the tries are limited too. */
#define MAX_TRIES 1000

/* One step both locks and names the owner: a signal handler can never find it held by nobody. */
static bool try(struct mm_lock *lock)
{
	pthread_t nobody = 0;

	return atomic_compare_exchange_strong(&lock->owner, &nobody, pthread_self());
}

static bool take(struct mm_lock *lock, long timeout)
{
	for (int tries = 0; !try(lock); tries += timeout != MM_FOREVER) {
		/* Sequentially consistent: the owner sees this, or the next try sees it gone. */
		lock->wanted = true;
		if (try(lock))
			break;
		if (tries == MAX_TRIES || !mm_wait(&lock->wanted, true, timeout))
			return false;
	}
	return true;
}

void mm_lock(struct mm_lock *lock)
{
	take(lock, MM_FOREVER);
}

bool mm_lock_patiently(struct mm_lock *lock)
{
	return !pthread_equal(mm_peek(&lock->owner), pthread_self()) && take(lock, PATIENCE);
}

void mm_unlock(struct mm_lock *lock)
{
	lock->owner = 0;
	if (lock->wanted && atomic_exchange(&lock->wanted, false))
		mm_wake(&lock->wanted);
}
