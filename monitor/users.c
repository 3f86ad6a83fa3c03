// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process whose main thread calls pthread_exit() ends with its last thread, so memmon's must not
 * outlive the program's. A user is a thread that has opened a client or asked for a watch. While
 * one lives, nothing needs to be done, and no thread wakes up to look.
 *
 * A user that ends by a raw exit system call goes unnoticed, and so does the end without /proc.
 */
#include "monitor.h"

/* A thread's value is the generation in which it became a user, or NO_USER. */
#define NO_USER ((void *)UINTPTR_MAX)
static pthread_key_t key;
static bool has_key;

/* Written under the control lock. */
static uint32_t counted_generation;
static _Atomic size_t users;

/* The generation in which the notifier runs, or 0. */
static _Atomic uint32_t notifier_generation;

/*
 * userfaultfd's reader lacks the program's descriptors, so the exit handlers must not run in it. It
 * ends before the notifier or, without one, with the last user. The next miss starts it again.
 */
static void end_user(void *value)
{
	if (value == NO_USER)
		notifier_generation = 0;
	if ((uintptr_t)value != mm_generation())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	mm_mutex_lock(&mm_fork_page->control, MM_CONTROL_LOCK);
	if (!--users && notifier_generation != mm_generation())
		mm_userfaultfd_source.stop();
	mm_mutex_unlock(&mm_fork_page->control, MM_CONTROL_LOCK);
	mm_wake_notifier(false);
}

__attribute__((constructor)) static void create_key(void)
{
	has_key = !pthread_key_create(&key, end_user);
}

void mm_users_add(void)
{
	void *value = has_key ? pthread_getspecific(key) : NO_USER;
	uint32_t generation = mm_generation();

	if ((uintptr_t)value == generation || value == NO_USER)
		return;
	if (counted_generation != generation)
		users = 0;
	counted_generation = generation;
	users += !pthread_setspecific(key, (void *)(uintptr_t)generation);
}

void mm_users_exclude(void)
{
	if (has_key && !pthread_setspecific(key, NO_USER))
		notifier_generation = mm_generation();
}

bool mm_users_are_gone(void)
{
	return !users;
}

/*
 * Other threads may still run, such as io_uring's, which only exit() ends. They lose little by
 * this: their next miss starts memmon's threads again.
 */
bool mm_users_outlived(void (*stop_notifier)(void))
{
	bool outlived;

	if (!mm_main_thread_ended())
		return false;
	mm_mutex_lock(&mm_fork_page->control, MM_CONTROL_LOCK);
	outlived = !users;
	if (outlived) {
		mm_table_flush(MM_BY_FLUSH, "the main thread and all that had a miss have ended");
		mm_userfaultfd_source.stop();
		stop_notifier();
	}
	mm_mutex_unlock(&mm_fork_page->control, MM_CONTROL_LOCK);
	return outlived;
}
