// SPDX-License-Identifier: BSD-2-Clause
#include "notifier.h"

#include <sys/prctl.h>

#include "base/base.h"

/*
 * A stale watch waits out one whole round. A buffer that is registered again within that time is
 * turned away by memmon_valid() and needs no callback, which would evict its successor too.
 * While that goes on, the rounds grow: each one interrupts a rank that is pinned to one core.
 */
#define SHORTEST_ROUND (2 * MM_MILLISECOND)
#define LONGEST_ROUND (16 * MM_MILLISECOND)
#define POLL (MM_MILLISECOND / 10)
#define FORK_PATIENCE (1000 * MM_MILLISECOND)

enum { ASLEEP, TICKING, RUNG };
enum { ABSENT, WANTED, DISMISSED };

static _Atomic uint32_t bell, duty, arrived;
static _Atomic pthread_t self;

/* The client being called; `anyone` while the next is being looked up. */
static struct memmon anyone, *_Atomic calling;

/* Returns whether any callback was due. */
static bool deliver(void)
{
	uint32_t life = mm_generation();
	struct mm_notice notice;
	bool any = false;

	/* Sequentially consistent: either a fork sees `calling`, or this sees the fork. */
	for (calling = &anyone; !mm_life->forks && mm_table_take_stale(&notice);
	     calling = &anyone) {
		any = true;
		calling = notice.client;
		notice.stale(notice.context, notice.addr, notice.len);
		if (mm_generation() != life)
			pthread_exit(NULL); /* the callback forked, and this is the child */
	}
	calling = NULL;
	return any;
}

static bool leave(void)
{
	uint32_t expected = DISMISSED;

	return atomic_compare_exchange_strong(&duty, &expected, ABSENT);
}

static void *run(void *unused)
{
	long round = 0;

	self = pthread_self();
	mm_syscall(SYS_prctl, PR_SET_NAME, "memmon-notify");
	arrived = true;
	mm_wake(&arrived);
	for (;;) {
		uint32_t expected = ASLEEP;

		/* From here on, whatever goes stale rings the bell, and so ends the long wait. */
		bell = ASLEEP;
		if (deliver() || !round)
			round = SHORTEST_ROUND;
		else if (round < LONGEST_ROUND)
			round *= 2;
		if (leave())
			return unused;
		if (!mm_table_next_round() && !mm_life->forks) {
			mm_wait(&bell, ASLEEP, MM_FOREVER);
			round = 0;
		} else if (atomic_compare_exchange_strong(&bell, &expected, TICKING) ||
			   expected == TICKING) {
			mm_wait(&bell, TICKING, round);
		}
	}
}

int mm_notifier_start(void)
{
	pthread_t thread;
	int ret;

	if (mm_read_once(&duty) == WANTED || atomic_exchange(&duty, WANTED) != ABSENT)
		return 0;
	arrived = false;
	ret = mm_thread_start(&thread, run);
	if (ret) {
		duty = ABSENT;
		return ret;
	}
	pthread_detach(thread);
	/* A starting thread may map memory, which must not land in a hole that the caller makes. */
	while (!arrived)
		mm_wait(&arrived, false, MM_FOREVER);
	return 0;
}

void mm_notifier_dismiss(void)
{
	uint32_t expected = WANTED;

	if (atomic_compare_exchange_strong(&duty, &expected, DISMISSED))
		mm_notifier_hurry();
}

void mm_notifier_reset(void)
{
	duty = ABSENT;
	self = 0;
	calling = NULL;
}

void mm_notifier_wake(void)
{
	uint32_t expected = ASLEEP;

	if (bell == ASLEEP && atomic_compare_exchange_strong(&bell, &expected, TICKING))
		mm_wake(&bell);
}

void mm_notifier_hurry(void)
{
	if (atomic_exchange(&bell, RUNG) != RUNG)
		mm_wake(&bell);
}

static bool in_callback(void)
{
	return pthread_equal(self, pthread_self());
}

void mm_notifier_wait(struct memmon *client)
{
	for (struct memmon *now; !in_callback() && ((now = calling) == client || now == &anyone);)
		mm_sleep(POLL);
}

void mm_notifier_drain(void)
{
	/* Not for ever: the callback may want a lock that the forking thread holds. */
	for (long waited = 0; calling && !in_callback() && waited < FORK_PATIENCE; waited += POLL)
		mm_sleep(POLL);
}
