// SPDX-License-Identifier: BSD-2-Clause
/*
 * A process whose main thread calls pthread_exit() ends with its last thread, so memmon's must not
 * outlive the program's. A user is a thread that has opened a client or asked for a watch. While
 * one lives, nothing needs to be done, and no thread wakes up to look.
 *
 * A user that ends by a raw exit system call goes unnoticed, and so does the end without /proc.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "monitor.h"

/* A thread's value is the generation in which it became a user, or NO_USER. */
#define NO_USER ((void *)UINTPTR_MAX)
static pthread_key_t key;
static bool has_key;

/* Written under the control lock. */
static uint32_t counted_generation;
static _Atomic size_t users;

/*
 * userfaultfd's reader lacks the program's descriptors, so the exit handlers must not run in it. It
 * ends with the last user, and the next miss starts it again.
 */
static void count_out(size_t leaving)
{
	mm_mutex_lock(&mm_fork_page->control, MM_CONTROL_LOCK);
	users -= leaving;
	if (!users)
		mm_userfaultfd_source.stop();
	mm_mutex_unlock(&mm_fork_page->control, MM_CONTROL_LOCK);
}

static void end_user(void *generation)
{
	if ((uintptr_t)generation != mm_generation())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	count_out(1);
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
	if (has_key)
		pthread_setspecific(key, NO_USER);
}

bool mm_users_are_gone(void)
{
	return !users;
}

/* These calls need no descriptor. A main thread that has ended stays listed, without its "exe". */
bool mm_users_outlived(void)
{
	const nlink_t two_threads = 4;
	struct stat tasks = { 0 };
	char byte;

	if (mm_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &byte, 1) != -ENOENT ||
	    mm_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0))
		return false;
	/* A callback's miss may have started the reader again. */
	if (tasks.st_nlink == two_threads + 1)
		count_out(0);
	return tasks.st_nlink == two_threads;
}
