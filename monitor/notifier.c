// SPDX-License-Identifier: BSD-2-Clause
/* The thread that runs clients' callbacks, so that no release ever waits for a client's lock. */
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "monitor.h"

/*
 * A stale watch waits out one whole round, within which a busy client deals with it by itself.
 * While that goes on, the rounds grow: each one interrupts a rank that is pinned to one core, and
 * makes its munmap() calls flush another CPU's TLB.
 */
#define SHORTEST_ROUND (2 * MM_MILLISECOND)
#define LONGEST_ROUND (16 * MM_MILLISECOND)
#define POLL (MM_MILLISECOND / 10)
#define LONELY_POLL (100 * MM_MILLISECOND)
#define FORK_TIMEOUT (1000 * MM_MILLISECOND)

enum { STOPPED, RUNNING, STOPPING };

static _Atomic uint32_t state, running;
static _Atomic pthread_t self;

static _Atomic bool delivering;
/* A futex that counts the thread's passes over the queues, and those who wait for the next. */
static _Atomic uint32_t passes, flushers;

static bool pop(struct memmon *client, bool at_once, struct mm_notice *notice)
{
	bool any;

	mm_table_lock();
	any = mm_queue_pop(client, at_once, notice);
	mm_table_unlock();
	return any;
}

static unsigned int next_round(bool *busy)
{
	unsigned int round;

	mm_table_lock();
	round = mm_queue_next_round(busy);
	mm_table_unlock();
	return round;
}

static bool holds(struct memmon *client, struct mm_range pages, unsigned int before)
{
	bool found;

	mm_table_lock();
	found = mm_queue_holds(client, pages, before);
	mm_table_unlock();
	return found;
}

static bool is_calling(struct memmon *client)
{
	return mm_read_once(&client->calling.owner) == mm_thread_id();
}

static bool is_notifier(void)
{
	return pthread_equal(self, pthread_self());
}

/* Runs the callbacks that are due now, and no later ones. Returns whether there were any. */
static bool call_back(struct memmon *client, bool at_once)
{
	uint32_t generation = mm_generation();
	struct mm_notice notice;
	bool any = false;

	/* Clients' locks have no order among themselves, which mm_mutex_lock() would assert. */
	while (!mm_mutex_timedlock(&client->calling, MM_CALLBACK_LOCK))
		;
	for (size_t left = client->due;
	     left && (at_once || !mm_fork_page->forks) && pop(client, at_once, &notice); left--) {
		any = true;
		if (notice.stale)
			notice.stale(notice.context, notice.addr, notice.len);
		/* The callback has forked, and this is the child. */
		if (mm_generation() != generation && is_notifier())
			pthread_exit(NULL);
		if (mm_generation() != generation)
			return true;
		mm_queue_done(client);
	}
	mm_mutex_unlock(&client->calling, MM_CALLBACK_LOCK);
	return any;
}

static bool deliver(void)
{
	bool any = false;

	/* Sequentially consistent: either a fork sees `delivering`, or call_back() sees the fork.
	 */
	delivering = true;
	for (struct memmon *client = mm_clients; client; client = client->older)
		if (client->due)
			any |= call_back(client,
					 mm_fork_page->forks && client->pinning == MM_WILL_PIN);
	delivering = false;
	passes++;
	if (flushers)
		mm_wake(&passes);
	return any;
}

static bool should_stop(void)
{
	uint32_t expected = STOPPING;

	return atomic_compare_exchange_strong(&state, &expected, STOPPED);
}

static void *run(void *unused)
{
	void *volatile block;
	bool outlived = false;
	long round = 0;

	self = pthread_self();
	mm_syscall(SYS_prctl, PR_SET_NAME, "memmon-notify");
	mm_users_exclude();
	/* A thread's first malloc() or free() maps an arena, and a callback runs just after an
	 * unmap. */
	block = malloc(1);
	free(block);
	running = true;
	mm_wake(&running);
	for (;;) {
		uint32_t expected = MM_IDLE;
		bool busy;

		/* From here on, a watch that goes stale ends the MM_IDLE sleep. */
		mm_wakeup = MM_IDLE;
		if (deliver() || !round)
			round = SHORTEST_ROUND;
		else if (round < LONGEST_ROUND)
			round *= 2;
		/* A callback's miss may have started everything again. */
		outlived = outlived && mm_users_outlived(mm_notifier_stop);
		if (should_stop())
			break;
		next_round(&busy);
		if (!busy && !mm_fork_page->forks) {
			outlived = !mm_wait(&mm_wakeup, MM_IDLE,
					    mm_users_are_gone() ? LONELY_POLL : MM_FOREVER) &&
				   mm_users_outlived(mm_notifier_stop);
			if (outlived)
				mm_notifier_hurry();
			round = 0;
		} else if (atomic_compare_exchange_strong(&mm_wakeup, &expected, MM_TIMED) ||
			   expected == MM_TIMED) {
			mm_wait(&mm_wakeup, MM_TIMED, round);
		}
	}
	mm_thread_hand_over();
	return unused;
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
	delivering = false;
	flushers = 0;
}

void mm_notifier_progress(struct memmon *client)
{
	if (!is_calling(client))
		call_back(client, true);
}

void mm_notifier_hurry(void)
{
	next_round(NULL);
	mm_wake_notifier(true);
}

static void await(struct memmon *client, struct mm_range pages, unsigned int round)
{
	flushers++;
	mm_wake_notifier(true);
	/* A thread in memmon_progress() may take the callback, and wakes nobody. */
	for (uint32_t seen = passes; holds(client, pages, round); seen = passes) {
		/* The notifier rests during a fork, which may be waiting for a lock of the
		 * caller's. */
		if (mm_fork_page->forks)
			call_back(client, true);
		else
			mm_wait(&passes, seen, MM_MILLISECOND);
	}
	flushers--;
}

int mm_notifier_flush(struct mm_range pages)
{
	unsigned int round = next_round(NULL);

	for (struct memmon *client = mm_clients; client; client = client->older)
		if (is_calling(client))
			return -EDEADLK;
	for (struct memmon *client = mm_clients; client; client = client->older)
		if (client->due && holds(client, pages, round))
			await(client, pages, round);
	return 0;
}

void mm_notifier_wait(struct memmon *client)
{
	while (client->in_callback && !is_calling(client))
		mm_sleep(POLL);
}

static bool holds_up_a_fork(void)
{
	for (struct memmon *client = mm_clients; client && state == RUNNING; client = client->older)
		if (client->due && client->pinning == MM_WILL_PIN && !is_calling(client))
			return true;
	return delivering;
}

void mm_notifier_drain(void)
{
	/* The wait is bounded: a callback may want a lock that the forking thread holds. */
	long deadline = mm_time(CLOCK_MONOTONIC) + FORK_TIMEOUT;

	while (mm_generation() && !is_notifier() && holds_up_a_fork() &&
	       mm_time(CLOCK_MONOTONIC) < deadline) {
		mm_wake_notifier(true);
		mm_sleep(POLL);
	}
}
