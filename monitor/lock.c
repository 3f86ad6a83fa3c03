// SPDX-License-Identifier: BSD-2-Clause
#include "lock.h"

#include <linux/futex.h>

enum { FREE, HELD, CONTENDED };

#define PATIENCE (50 * MM_MILLISECOND)
/* Signals and rivals restart the wait, so the tries are limited too. */
#define MAX_TRIES 1000

static bool take(struct mm_lock *lock, long timeout)
{
	uint32_t expected = FREE;

	if (!atomic_compare_exchange_strong(&lock->word, &expected, HELD)) {
		for (int tries = 0; atomic_exchange(&lock->word, CONTENDED) != FREE;) {
			if (timeout != MM_FOREVER && ++tries > MAX_TRIES)
				return false;
			if (!mm_wait(&lock->word, CONTENDED, timeout))
				return false;
		}
	}
	mm_poke(&lock->owner, pthread_self());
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
	mm_poke(&lock->owner, 0);
	if (atomic_exchange(&lock->word, FREE) == CONTENDED)
		mm_syscall(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}
