// SPDX-License-Identifier: BSD-2-Clause
#include <assert.h>

#include "sys.h"

#define TIMEOUT (50 * MM_MILLISECOND)
/* Each unlock that another waiter wins restarts the wait, so the tries are limited too. */
#define MAX_TRIES 1000
#define CONTENDED 1

/* One exchange locks and names the owner, so a signal handler always finds out who holds it. */
static bool try(struct mm_mutex *mutex)
{
	uintptr_t nobody = 0;

	return atomic_compare_exchange_strong(&mutex->owner, &nobody, mm_thread_id());
}

static bool take(struct mm_mutex *mutex, long timeout)
{
	for (int tries = 0; !try(mutex); tries += timeout != MM_FOREVER) {
		/* Sequentially consistent: the owner sees this, or the next try sees it gone. */
		mutex->contended = CONTENDED;
		if (try(mutex))
			break;
		if (tries == MAX_TRIES || !mm_wait(&mutex->contended, CONTENDED, timeout))
			return false;
	}
	return true;
}

#ifdef MM_DEBUG
/* A bit for each rank. The initial-exec model never calls malloc(), so a hook may use it. */
static __thread __attribute__((tls_model("initial-exec"))) _Atomic unsigned int held_locks;

/* Aborts unless the calling thread holds only locks that come before `rank`. */
static void will_lock(enum mm_lock_rank rank)
{
	assert(!(held_locks >> rank));
}

static void holds(enum mm_lock_rank rank, bool held)
{
	if (held)
		held_locks |= 1U << rank;
	else
		held_locks &= ~(1U << rank);
}
#else
#define will_lock(rank) ((void)(rank))
#define holds(rank, held) ((void)(rank))
#endif

void mm_mutex_lock(struct mm_mutex *mutex, enum mm_lock_rank rank)
{
	will_lock(rank);
	take(mutex, MM_FOREVER);
	holds(rank, true);
}

bool mm_mutex_timedlock(struct mm_mutex *mutex, enum mm_lock_rank rank)
{
	if (mm_read_once(&mutex->owner) == mm_thread_id() || !take(mutex, TIMEOUT))
		return false;
	holds(rank, true);
	return true;
}

void mm_mutex_unlock(struct mm_mutex *mutex, enum mm_lock_rank rank)
{
	holds(rank, false);
	mutex->owner = 0;
	if (mutex->contended && atomic_exchange(&mutex->contended, 0))
		mm_wake(&mutex->contended);
}
