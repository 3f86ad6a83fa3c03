// SPDX-License-Identifier: BSD-2-Clause
/* The thread that runs clients' callbacks, so that no release ever waits for a client's lock. */
#include <sys/prctl.h>

#include "monitor.h"

/*
 * A stale watch waits out one whole round. A buffer that is registered again within that time is
 * turned away by memmon_valid() and needs no callback, which would evict its successor too.
 * While that goes on, the rounds grow: each one interrupts a rank that is pinned to one core.
 */
#define SHORTEST_ROUND (2 * MM_MILLISECOND)
#define LONGEST_ROUND (16 * MM_MILLISECOND)
#define POLL (MM_MILLISECOND / 10)
#define LONELY_POLL (100 * MM_MILLISECOND)
#define FORK_TIMEOUT (1000 * MM_MILLISECOND)

enum { STOPPED, RUNNING, STOPPING };

static _Atomic uint32_t state, running;
static _Atomic pthread_t self;

/* The client being called; `anyone` while the next is being looked up. */
static struct memmon anyone, *_Atomic calling;

/* Returns whether any callback was due. */
static bool deliver(void)
{
	uint32_t generation = mm_generation();
	struct mm_notice notice;
	bool any = false;

	/* Sequentially consistent: either a fork sees `calling`, or this sees the fork. */
	for (calling = &anyone; !mm_fork_page->forks && mm_table_pop(&notice); calling = &anyone) {
		any = true;
		calling = notice.client;
		if (notice.stale)
			notice.stale(notice.context, notice.addr, notice.len);
		if (mm_generation() != generation)
			pthread_exit(NULL); /* the callback forked, and this is the child */
	}
	calling = NULL;
	return any;
}

static bool should_stop(void)
{
	uint32_t expected = STOPPING;

	return atomic_compare_exchange_strong(&state, &expected, STOPPED);
}

static void *run(void *unused)
{
	long round = 0;

	self = pthread_self();
	mm_syscall(SYS_prctl, PR_SET_NAME, "memmon-notify");
	mm_users_exclude();
	running = true;
	mm_wake(&running);
	for (;;) {
		uint32_t expected = MM_IDLE;

		/* From here on, a watch that goes stale ends the MM_IDLE sleep. */
		mm_wakeup = MM_IDLE;
		if (deliver() || !round)
			round = SHORTEST_ROUND;
		else if (round < LONGEST_ROUND)
			round *= 2;
		if (should_stop())
			return unused;
		if (!mm_table_next_round() && !mm_fork_page->forks) {
			if (!mm_wait(&mm_wakeup, MM_IDLE,
				     mm_users_are_gone() ? LONELY_POLL : MM_FOREVER) &&
			    mm_users_outlived())
				mm_notifier_stop();
			round = 0;
		} else if (atomic_compare_exchange_strong(&mm_wakeup, &expected, MM_TIMED) ||
			   expected == MM_TIMED) {
			mm_wait(&mm_wakeup, MM_TIMED, round);
		}
	}
}

int mm_notifier_start(void)
{
	pthread_t thread;
	int ret;

	if (mm_read_once(&state) == RUNNING || atomic_exchange(&state, RUNNING) != STOPPED)
		return 0;
	running = false;
	ret = mm_thread_start(&thread, run, NULL);
	if (ret) {
		state = STOPPED;
		return ret;
	}
	pthread_detach(thread);
	/* A starting thread may map memory, which must not land in a hole that the caller makes. */
	while (!running)
		mm_wait(&running, false, MM_FOREVER);
	return 0;
}

void mm_notifier_stop(void)
{
	uint32_t expected = RUNNING;

	if (atomic_compare_exchange_strong(&state, &expected, STOPPING))
		mm_wake_notifier(true);
}

void mm_notifier_reset(void)
{
	state = STOPPED;
	self = 0;
	calling = NULL;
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
	/* The wait is bounded: the callback may want a lock that the forking thread holds. */
	long deadline = mm_time(CLOCK_MONOTONIC) + FORK_TIMEOUT;

	while (calling && !in_callback() && mm_time(CLOCK_MONOTONIC) < deadline)
		mm_sleep(POLL);
}
