// SPDX-License-Identifier: BSD-2-Clause
/* What a forked child gets. */
#include <signal.h>
#include <sys/wait.h>

#include "client.h"

static struct memmon_watch *parents_watch;
static char *inherited;

static void begin_anew(const void *unused)
{
	struct memmon_counters now = { sizeof(now) };
	struct memmon_watch *watch;

	cr_assert(not(memmon_valid(parents_watch)));
	cr_assert(zero(int, memmon_counters(&now)));
	cr_assert(zero(u64, now.watches));
	replace(inherited, LEN);
	watch = client_watch(inherited, LEN);
	cr_assert(zero(int, memmon_unwatch(parents_watch)));
	cr_assert(memmon_valid(watch));
	replace(inherited, LEN);
	cr_assert(not(memmon_valid(watch)));
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(eq(int, memmon_close(client), -EINVAL));
	cr_assert(eq(int, client_refusal(inherited, LEN), EINVAL));
}

VARIANTS(fork, forked_child_begins_anew, both_kinds)
ParameterizedTest(struct variant *variant, fork, forked_child_begins_anew)
{
	need_threads_after_fork();
	client_open_as(variant);
	inherited = fresh(LEN);
	parents_watch = client_watch(inherited, LEN);
	cr_assert(zero(int, cases_fork(begin_anew, NULL)));
	cr_assert(not(memmon_valid(parents_watch)));
	client_check_monitor();
}

static pthread_mutex_t theirs = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool forking;

static void take_theirs(void)
{
	forking = true;
	pthread_mutex_lock(&theirs);
}

static void return_theirs(void)
{
	pthread_mutex_unlock(&theirs);
}

static void watch_in_child(void)
{
	cr_assert(zero(int, client_refusal(inherited, LEN)));
}

static void check_child(const void *unused)
{
	client_check_monitor();
}

static void *fork_once(void *unused)
{
	cr_assert(zero(int, cases_fork(check_child, NULL)));
	return unused;
}

/* Handlers that were registered before memmon's run between its handlers and the fork. */
Test(fork, other_fork_handlers_may_lock_and_watch)
{
	pthread_t thread;

	need_threads_after_fork();
	cr_assert(zero(int, pthread_atfork(take_theirs, return_theirs, watch_in_child)));
	client_open("auto");
	inherited = fresh(LEN);
	pthread_mutex_lock(&theirs);
	cr_assert(zero(int, pthread_create(&thread, NULL, fork_once, NULL)));
	while (!forking)
		usleep(100);
	cr_assert(eq(int, client_refusal(inherited, LEN), EAGAIN));
	return_theirs();
	cr_assert(zero(int, pthread_join(thread, NULL)));
	client_check_monitor();
}

/* No fork handler runs, so the parent's watches stay, and the child must not touch them. */
Test(fork, cloned_child_leaves_the_parent_alone)
{
	int status;
	long pid;

	need_userfaultfd();
	need_no_sanitizer();
	make_bypassing();
	client_open("auto");
	inherited = fresh(LEN);
	parents_watch = client_watch(inherited, LEN);
	pid = syscall_inline(SYS_clone, (void *)SIGCHLD, 0, 0);
	if (!pid) {
		replace(inherited, LEN);
		cr_assert(not(memmon_valid(parents_watch)));
		cr_assert(zero(int, memmon_unwatch(parents_watch)));
		cr_assert(zero(int, memmon_close(client)));
		_exit(0);
	}
	cr_assert(eq(long, waitpid((pid_t)pid, &status, 0), pid));
	cr_assert(zero(int, status));
	cr_assert(memmon_valid(parents_watch));
	discard_inline(inherited, LEN);
	cr_assert(not(memmon_valid(parents_watch)));
}
