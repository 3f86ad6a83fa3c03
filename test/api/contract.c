// SPDX-License-Identifier: BSD-2-Clause
/* What the section 3 pages promise, at the edges too. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client.h"

static struct {
	_Atomic int count;
	const void *_Atomic addr;
	_Atomic size_t len;
	void (*then)(void);
} calls;

static void record(void *context, const void *addr, size_t len)
{
	CHECK(context == &calls);
	calls.addr = addr;
	calls.len = len;
	if (calls.then)
		calls.then();
	calls.count++;
}

static void open_with_callback(void (*then)(void))
{
	const struct memmon_attr attr = { sizeof(attr), 0, record, &calls };

	calls.then = then;
	CHECK(!memmon_open(&attr, &client));
}

static void await_calls(int count)
{
	while (calls.count < count)
		usleep(500);
}

static struct memmon_counters counters(void)
{
	struct memmon_counters now = { sizeof(now) };

	CHECK(!memmon_counters(&now));
	return now;
}

CASE(null_handles)
{
	struct memmon_watch *watch;

	CHECK(memmon_open(NULL, NULL) == -EINVAL);
	CHECK(memmon_close(NULL) == -EINVAL);
	CHECK(memmon_watch(NULL, fresh(PAGE), PAGE, &watch) == -EINVAL);
	CHECK(memmon_unwatch(NULL) == -EINVAL);
	CHECK(memmon_valid(NULL) == 0);
	CHECK(memmon_counters(NULL) == -EINVAL);
	client_open("auto");
	CHECK(memmon_watch(client, fresh(PAGE), PAGE, NULL) == -EINVAL);
}

CASE(bad_ranges)
{
	char *p = fresh(LEN);

	client_open("auto");
	CHECK(client_refusal(p, 0) == EINVAL);
	CHECK(client_refusal(p, SIZE_MAX) == EINVAL);
	CHECK(client_refusal((void *)(UINTPTR_MAX - 10), 5) == EFAULT);
	CHECK(client_refusal(NULL, PAGE) == EFAULT);
	CHECK(!munmap(p + PAGE, PAGE));
	CHECK(client_refusal(p, LEN) == EFAULT);
}

CASE(sized_structs)
{
	struct {
		struct memmon_attr attr;
		uint64_t future;
	} newer = { { sizeof(newer) }, 1 };
	struct {
		struct memmon_counters counters;
		uint64_t future;
	} more = { { sizeof(more) }, 7 };

	CHECK(memmon_open(&newer.attr, &client) == -E2BIG);
	newer.future = 0;
	CHECK(!memmon_open(&newer.attr, &client));
	CHECK(memmon_open(&(struct memmon_attr){ 8 }, &client) == -EINVAL);
	CHECK(memmon_open(&(struct memmon_attr){ sizeof(newer.attr), 1 << 9 }, &client) == -EINVAL);
	CHECK(memmon_counters(&(struct memmon_counters){ 8 }) == -EINVAL);
	CHECK(!memmon_counters(&more.counters));
	CHECK(more.counters.size == sizeof(more.counters) && more.future == 7);
}

CASE(use_after_close)
{
	struct memmon_watch *one, *two;

	client_open("auto");
	one = client_watch(fresh(LEN), LEN);
	two = client_watch(fresh(LEN), LEN);
	CHECK(!memmon_unwatch(one) && memmon_unwatch(one) == -EINVAL && !memmon_valid(one));
	CHECK(!memmon_close(client) && memmon_close(client) == -EINVAL);
	CHECK(!memmon_valid(two) && memmon_unwatch(two) == -EINVAL);
	CHECK(client_refusal(fresh(LEN), LEN) == EINVAL);
}

CASE(reports_reach_whole_pages_only)
{
	char *p = fresh(LEN);
	struct memmon_watch *first, *second, *last;

	CHECK(!memmon_report(p, LEN));
	client_open("auto");
	first = client_watch(p + 100, 8);
	second = client_watch(p + PAGE, PAGE);
	last = client_watch(p + LEN - 1, 1);
	CHECK(!memmon_report(p + 100, 0) && memmon_valid(first));
	CHECK(!memmon_report(p + PAGE - 1, 1) && !memmon_valid(first) && memmon_valid(second));
	CHECK(!memmon_report(p + 2 * PAGE, SIZE_MAX) && !memmon_valid(last) &&
	      memmon_valid(second));
}

CASE(counters_count)
{
	struct memmon_counters now = counters();
	char *p = fresh(LEN);
	struct memmon_watch *watch;

	CHECK(!now.watches && !now.hits);
	client_open("auto");
	watch = client_watch(p, LEN);
	CHECK(memmon_valid(watch) && client_refusal(NULL, 1) && !memmon_report(p, 1));
	now = counters();
	CHECK(now.watches == 1 && now.hits == 2 && now.declined == 1);
	CHECK(now.invalidations == 1 && now.reports == 1);
}

CASE(clients_are_independent)
{
	char *p = fresh(LEN);
	struct memmon *first;
	struct memmon_watch *kept;

	client_open("auto");
	first = client;
	client_watch(p, LEN);
	client_open("auto");
	kept = client_watch(p, LEN);
	CHECK(!memmon_close(first) && memmon_valid(kept));
	replace(p, LEN);
	CHECK(!memmon_valid(kept));
}

CASE(off_declines)
{
	client_open("off");
	CHECK(client_refusal(fresh(LEN), LEN) == ENODEV);
}

CASE(errno_is_kept)
{
	char *p = fresh(LEN);

	errno = EDOM;
	CHECK(!memmon_open(NULL, &client) && client_refusal(NULL, 1) && !client_refusal(p, LEN));
	CHECK(!memmon_close(client) && errno == EDOM);
}

CASE(callback_runs_once)
{
	char *p = fresh(LEN);

	open_with_callback(NULL);
	client_watch(p + 3, LEN - 5);
	client_watch(fresh(LEN), LEN);
	replace(p, LEN);
	replace(p, LEN);
	await_calls(1);
	usleep(30000);
	CHECK(calls.count == 1 && calls.addr == p + 3 && calls.len == LEN - 5);
}

static struct memmon_watch *_Atomic victim;

static void use_everything(void)
{
	struct memmon *other;

	CHECK(!memmon_valid(victim) && !memmon_unwatch(victim));
	CHECK(!memmon_open(NULL, &other) && !memmon_close(other));
	client_check_monitor();
	CHECK(!memmon_report(calls.addr, 1) && counters().reports);
	CHECK(!memmon_close(client));
}

CASE(calls_from_a_callback)
{
	char *p = fresh(LEN);

	open_with_callback(use_everything);
	victim = client_watch(p, LEN);
	replace(p, LEN);
	await_calls(1);
	CHECK(memmon_close(client) == -EINVAL);
}

static void dawdle(void)
{
	usleep(100000);
}

CASE(close_waits_for_the_callback)
{
	char *p = fresh(LEN);

	open_with_callback(dawdle);
	client_watch(p, LEN);
	client_watch(p, PAGE);
	replace(p, LEN);
	while (!calls.addr)
		usleep(100);
	/* A release does not wait for it. */
	client_check_monitor();
	CHECK(!memmon_close(client) && calls.count);
	calls.count = 0;
	usleep(150000);
	CHECK(!calls.count);
}

CASE(last_close_leaves_nothing_running)
{
	size_t before = count_entries("/proc/self/task"), descriptors;

	need_no_sanitizer();
	/* The first client leaves the descriptor that fi_memmon reads. */
	CHECK(!memmon_open(NULL, &client) && !memmon_close(client));
	descriptors = count_entries("/proc/self/fd");
	for (int round = 0; round < 20; round++) {
		open_with_callback(NULL);
		client_check_monitor();
		CHECK(!memmon_close(client));
	}
	CHECK(count_entries("/proc/self/fd") == descriptors);
	while (count_entries("/proc/self/task") > before)
		usleep(1000);
}

static void *load_blocker(void *unused)
{
	CHECK(dlopen(BLOCKER, RTLD_NOW));
	return unused;
}

/* The blocker's constructor holds the loader's lock until this process says that it is done. */
CASE(starting_never_waits_for_the_loader)
{
	pthread_t thread;
	int ends[2];
	char byte;

	need_no_sanitizer();
	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && dup2(ends[1], 100) == 100);
	CHECK(!pthread_create(&thread, NULL, load_blocker, NULL) && read(ends[0], &byte, 1) == 1);
	client_open("auto");
	client_check_monitor();
	CHECK(!close(ends[0]) && !pthread_join(thread, NULL));
}

static char *inherited;

static void begin_anew(const void *unused)
{
	struct memmon_watch *watch;

	CHECK(!memmon_valid(victim) && !counters().watches);
	replace(inherited, LEN);
	watch = client_watch(inherited, LEN);
	CHECK(!memmon_unwatch(victim) && memmon_valid(watch));
	replace(inherited, LEN);
	CHECK(!memmon_valid(watch));
	CHECK(!memmon_close(client) && memmon_close(client) == -EINVAL);
	CHECK(client_refusal(inherited, LEN) == EINVAL);
}

CASE(forked_child_begins_anew)
{
	need_threads_after_fork();
	client_open("auto");
	inherited = fresh(LEN);
	victim = client_watch(inherited, LEN);
	CHECK(!cases_fork(begin_anew, NULL));
	CHECK(!memmon_valid(victim));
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
	CHECK(!client_refusal(inherited, LEN));
}

static void check_child(const void *unused)
{
	client_check_monitor();
}

static void *fork_once(void *unused)
{
	CHECK(!cases_fork(check_child, NULL));
	return unused;
}

/* Handlers that were registered before memmon's run between its handlers and the fork. */
CASE(other_fork_handlers_may_lock_and_watch)
{
	pthread_t thread;

	need_threads_after_fork();
	CHECK(!pthread_atfork(take_theirs, return_theirs, watch_in_child));
	client_open("auto");
	inherited = fresh(LEN);
	pthread_mutex_lock(&theirs);
	CHECK(!pthread_create(&thread, NULL, fork_once, NULL));
	while (!forking)
		usleep(100);
	CHECK(client_refusal(inherited, LEN) == EAGAIN);
	return_theirs();
	CHECK(!pthread_join(thread, NULL));
	client_check_monitor();
}

/* No fork handler runs, so the parent's watches stay, and the child must not touch them. */
CASE(cloned_child_leaves_the_parent_alone)
{
	int status;
	long pid;

	need_userfaultfd();
	need_no_sanitizer();
	client_open("auto");
	inherited = fresh(LEN);
	victim = client_watch(inherited, LEN);
	pid = mm_syscall(SYS_clone, SIGCHLD);
	if (!pid) {
		replace(inherited, LEN);
		CHECK(!memmon_valid(victim) && !memmon_unwatch(victim) && !memmon_close(client));
		_exit(0);
	}
	CHECK(waitpid((pid_t)pid, &status, 0) == pid && !status);
	CHECK(memmon_valid(victim));
	discard_inline(inherited, LEN);
	CHECK(!memmon_valid(victim));
}
