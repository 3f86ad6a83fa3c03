// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which thread uses which domain, as far as the monitor ops show, and whether other threads can be
 * in a miss. purge.c needs that from libfabric 2.6. libfabric's lock protects all of it.
 */
#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>

#include "cache.h"

/* What glibc's contended mutexes wait on. */
#define LOCKED_WITH_WAITERS 2

static const int unknown_caller;
const int *mm_caller_id = &unknown_caller;

static struct {
	pid_t *ids, last; /* those that have subscribed, until they are found gone */
	size_t count, capacity;
	uint32_t ever;
	bool share_domains, hand_over_domains;
	bool lost; /* one could not be recorded */
} threads;

/* Whether a line of /proc/PID/task/TID/syscall shows a wait that no registration makes. */
static bool is_wait(const char *line)
{
	static const long waits[] = {
#ifdef SYS_poll
		SYS_poll,	 SYS_select,	      SYS_epoll_wait,	   SYS_pause,
#endif
		SYS_nanosleep,	 SYS_clock_nanosleep, SYS_ppoll,	   SYS_pselect6,
		SYS_epoll_pwait, SYS_rt_sigsuspend,   SYS_rt_sigtimedwait, SYS_wait4,
		SYS_waitid,	 SYS_accept4,	      SYS_accept,	   SYS_read,
		SYS_recvfrom,	 SYS_recvmsg,
	};
	unsigned long args[3];
	char *rest;
	long number = strtol(line, &rest, 10);

	if (rest == line)
		return false;
	for (size_t i = 0; i < MM_COUNT(args); i++)
		args[i] = strtoul(rest, &rest, 16);
	/* A registration can wait for malloc()'s mutex, but not for a condition or a barrier. */
	if (number == SYS_futex)
		return args[0] == (uintptr_t)mm_mr_cache_lock() ||
		       ((int)args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT ||
		       args[2] != LOCKED_WITH_WAITERS;
	for (size_t i = 0; i < MM_COUNT(waits); i++)
		if (number == waits[i])
			return true;
	return false;
}

/* Through syscall(), since open() and read() are cancellation points. */
static bool thread_waits(pid_t id)
{
	char text[128] = "";
	long fd;

	snprintf(text, sizeof(text), "/proc/self/task/%d/syscall", id);
	fd = syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	memset(text, 0, sizeof(text));
	if (fd < 0)
		return false;
	syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	return is_wait(text);
}

static void forget_ended_threads(void)
{
	pid_t process = getpid();

	for (size_t i = threads.count; i--;)
		if (syscall(SYS_tgkill, process, threads.ids[i], 0) && errno == ESRCH)
			threads.ids[i] = threads.ids[--threads.count];
	threads.last = 0;
}

bool mm_threads_alone(void)
{
	return threads.count == 1 && threads.ids[0] == mm_caller() && !threads.lost;
}

bool mm_threads_others_wait(void)
{
	forget_ended_threads();
	for (size_t i = 0; i < threads.count; i++)
		if (threads.ids[i] != mm_caller() && !thread_waits(threads.ids[i]))
			return false;
	return !threads.lost;
}

static void add_thread(pid_t id)
{
	size_t capacity = 2 * threads.capacity + 8;
	pid_t *ids;

	for (size_t i = 0; i < threads.count; i++)
		if (threads.ids[i] == id)
			return;
	threads.ever++;
	if (threads.count && threads.count == threads.capacity)
		forget_ended_threads();
	if (threads.count == threads.capacity) {
		ids = realloc(threads.ids, capacity * sizeof(*ids));
		threads.lost |= !ids;
		if (!ids)
			return;
		threads.ids = ids;
		threads.capacity = capacity;
	}
	threads.ids[threads.count++] = id;
}

void mm_threads_note_miss(void)
{
	pthread_mutex_t *lock = mm_mr_cache_lock();
	pid_t self;

	/* glibc puts the owner in the mutex, which spares a call of gettid(). */
	if (lock && mm_caller_id == &unknown_caller)
		mm_caller_id = &lock->__data.__owner;
	self = mm_caller();
	if (self && self != threads.last) {
		add_thread(self);
		threads.last = self;
	}
}

void mm_threads_note_subscriber(struct mm_held *held)
{
	pid_t self = mm_caller();

	if (held->holders > 1 && held->subscriber != self) {
		held->subscriber = 0;
	} else if (held->holders == 1) {
		held->subscriber = self;
		held->threads = threads.ever;
	}
}

void mm_threads_note_hit(const struct mm_held *held)
{
	/*
	 * The one entry of this range is in the caller's domain, and another thread has put it
	 * there. If the caller came only later, that thread has handed the domain over; else they
	 * share it.
	 */
	if (!held->subscriber || held->subscriber == mm_caller() || held->holders != 1 ||
	    threads.count < 2)
		return;
	if (held->threads == threads.ever)
		threads.share_domains = true;
	else
		threads.hand_over_domains = true;
}

pid_t mm_threads_subscriber(const struct mm_held *held)
{
	if (!held || threads.share_domains ||
	    (threads.hand_over_domains && held->threads != threads.ever))
		return 0;
	return held->subscriber;
}

bool mm_threads_came_since(const struct mm_held *held)
{
	return held->threads != threads.ever;
}

void mm_threads_clear(void)
{
	free(threads.ids);
	memset(&threads, 0, sizeof(threads));
}
