// SPDX-License-Identifier: BSD-2-Clause
/* What the section 3 pages promise, at the edges too. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "client.h"

static struct {
	_Atomic int count;
	const void *_Atomic addr;
	_Atomic size_t len;
	void (*then)(void);
} calls;

static void record(void *context, const void *addr, size_t len)
{
	cr_assert(eq(ptr, context, &calls));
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
	cr_assert(zero(int, memmon_open(&attr, &client)));
}

static void await_calls(int count)
{
	while (calls.count < count)
		usleep(500);
}

static struct memmon_counters counters(void)
{
	struct memmon_counters now = { sizeof(now) };

	cr_assert(zero(int, memmon_counters(&now)));
	return now;
}

Test(contract, null_handles)
{
	struct memmon_watch *watch;

	cr_assert(eq(int, memmon_open(NULL, NULL), -EINVAL));
	cr_assert(eq(int, memmon_close(NULL), -EINVAL));
	cr_assert(eq(int, memmon_watch(NULL, fresh(PAGE), PAGE, &watch), -EINVAL));
	cr_assert(eq(int, memmon_unwatch(NULL), -EINVAL));
	cr_assert(eq(int, memmon_valid(NULL), 0));
	cr_assert(eq(int, memmon_counters(NULL), -EINVAL));
	client_open("auto");
	cr_assert(eq(int, memmon_watch(client, fresh(PAGE), PAGE, NULL), -EINVAL));
}

Test(contract, bad_ranges)
{
	char *p = fresh(LEN);

	client_open("auto");
	cr_assert(eq(int, client_refusal(p, 0), EINVAL));
	cr_assert(eq(int, client_refusal(p, SIZE_MAX), EINVAL));
	cr_assert(eq(int, client_refusal((void *)(UINTPTR_MAX - 10), 5), EFAULT));
	cr_assert(eq(int, client_refusal(NULL, PAGE), EFAULT));
	cr_assert(zero(int, munmap(p + PAGE, PAGE)));
	cr_assert(eq(int, client_refusal(p, LEN), EFAULT));
}

Test(contract, sized_structs)
{
	struct {
		struct memmon_attr attr;
		uint64_t future;
	} newer = { { sizeof(newer) }, 1 };
	struct {
		struct memmon_counters counters;
		uint64_t future;
	} more = { { sizeof(more) }, 7 };

	cr_assert(eq(int, memmon_open(&newer.attr, &client), -E2BIG));
	newer.future = 0;
	cr_assert(zero(int, memmon_open(&newer.attr, &client)));
	cr_assert(eq(int, memmon_open(&(struct memmon_attr){ 8 }, &client), -EINVAL));
	cr_assert(eq(int, memmon_open(&(struct memmon_attr){ sizeof(newer.attr), 1 << 9 }, &client),
		     -EINVAL));
	cr_assert(eq(int, memmon_counters(&(struct memmon_counters){ 8 }), -EINVAL));
	cr_assert(zero(int, memmon_counters(&more.counters)));
	cr_assert(eq(sz, more.counters.size, sizeof(more.counters)));
	cr_assert(eq(u64, more.future, 7));
}

Test(contract, use_after_close)
{
	struct memmon_watch *one, *two;

	client_open("auto");
	one = client_watch(fresh(LEN), LEN);
	two = client_watch(fresh(LEN), LEN);
	cr_assert(zero(int, memmon_unwatch(one)));
	cr_assert(eq(int, memmon_unwatch(one), -EINVAL));
	cr_assert(not(memmon_valid(one)));
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(eq(int, memmon_close(client), -EINVAL));
	cr_assert(not(memmon_valid(two)));
	cr_assert(eq(int, memmon_unwatch(two), -EINVAL));
	cr_assert(eq(int, client_refusal(fresh(LEN), LEN), EINVAL));
}

Test(contract, reports_reach_whole_pages_only)
{
	char *p = fresh(LEN);
	struct memmon_watch *first, *second, *last;

	cr_assert(zero(int, memmon_report(p, LEN)));
	client_open("auto");
	first = client_watch(p + 100, 8);
	second = client_watch(p + PAGE, PAGE);
	last = client_watch(p + LEN - 1, 1);
	cr_assert(zero(int, memmon_report(p + 100, 0)));
	cr_assert(memmon_valid(first));
	cr_assert(zero(int, memmon_report(p + PAGE - 1, 1)));
	cr_assert(not(memmon_valid(first)));
	cr_assert(memmon_valid(second));
	cr_assert(zero(int, memmon_report(p + 2 * PAGE, SIZE_MAX)));
	cr_assert(not(memmon_valid(last)));
	cr_assert(memmon_valid(second));
}

Test(contract, counters_count)
{
	struct memmon_counters now = counters();
	char *p = fresh(LEN);
	struct memmon_watch *watch;

	cr_assert(zero(u64, now.watches));
	cr_assert(zero(u64, now.hits));
	client_open("auto");
	watch = client_watch(p, LEN);
	cr_assert(memmon_valid(watch));
	cr_assert(ne(int, client_refusal(NULL, 1), 0));
	cr_assert(zero(int, memmon_report(p, 1)));
	now = counters();
	cr_assert(eq(u64, now.watches, 1));
	cr_assert(eq(u64, now.hits, 2));
	cr_assert(eq(u64, now.declined, 1));
	cr_assert(eq(u64, now.invalidations, 1));
	cr_assert(eq(u64, now.reports, 1));
}

Test(contract, clients_are_independent)
{
	char *p = fresh(LEN);
	struct memmon *first;
	struct memmon_watch *kept;

	client_open("auto");
	first = client;
	client_watch(p, LEN);
	client_open("auto");
	kept = client_watch(p, LEN);
	cr_assert(zero(int, memmon_close(first)));
	cr_assert(memmon_valid(kept));
	replace(p, LEN);
	cr_assert(not(memmon_valid(kept)));
}

VARIANTS(contract, kind_of_process_is_found, both_kinds)
ParameterizedTest(struct variant *variant, contract, kind_of_process_is_found)
{
	client_open_as(variant);
	client_check_monitor();
	variant_check_kind(variant);
}

Test(contract, off_declines)
{
	client_open("off");
	cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENODEV));
}

Test(contract, errno_is_kept)
{
	char *p = fresh(LEN);

	errno = EDOM;
	cr_assert(zero(int, memmon_open(NULL, &client)));
	cr_assert(ne(int, client_refusal(NULL, 1), 0));
	cr_assert(zero(int, client_refusal(p, LEN)));
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(eq(int, errno, EDOM));
}

Test(contract, callback_runs_once)
{
	char *p = fresh(LEN);

	open_with_callback(NULL);
	client_watch(p + 3, LEN - 5);
	client_watch(fresh(LEN), LEN);
	replace(p, LEN);
	replace(p, LEN);
	await_calls(1);
	usleep(30000);
	cr_assert(eq(int, calls.count, 1));
	cr_assert(eq(ptr, calls.addr, p + 3));
	cr_assert(eq(sz, calls.len, LEN - 5));
}

static struct memmon_watch *_Atomic released;

static void use_everything(void)
{
	struct memmon *other;

	cr_assert(not(memmon_valid(released)));
	cr_assert(zero(int, memmon_unwatch(released)));
	cr_assert(zero(int, memmon_open(NULL, &other)));
	cr_assert(zero(int, memmon_close(other)));
	client_check_monitor();
	cr_assert(zero(int, memmon_report(calls.addr, 1)));
	cr_assert(gt(u64, counters().reports, 0));
	cr_assert(zero(int, memmon_close(client)));
}

Test(contract, calls_from_a_callback)
{
	char *p = fresh(LEN);

	open_with_callback(use_everything);
	released = client_watch(p, LEN);
	replace(p, LEN);
	await_calls(1);
	cr_assert(eq(int, memmon_close(client), -EINVAL));
}

static void sleep_briefly(void)
{
	usleep(100000);
}

static _Atomic pthread_t calling_thread;

static void note_thread(void)
{
	calling_thread = pthread_self();
	cr_assert(zero(int, memmon_progress(client)));
	cr_assert(eq(int, memmon_flush(calls.addr, calls.len), -EDEADLK));
}

/* Either this thread runs a callback, or it waits for memmon's to finish that. */
Test(contract, progress_runs_what_is_due)
{
	int own = 0;

	cr_assert(eq(int, memmon_progress(NULL), -EINVAL));
	open_with_callback(note_thread);
	for (int round = 1; round <= 100; round++) {
		char *p = fresh(PAGE);

		client_watch(p, PAGE);
		cr_assert(zero(int, memmon_report(p, PAGE)));
		cr_assert(zero(int, memmon_progress(client)));
		cr_assert(eq(int, calls.count, round));
		own += !!pthread_equal(calling_thread, pthread_self());
	}
	cr_assert(gt(int, own, 0));
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(eq(int, memmon_progress(client), -EINVAL));
}

Test(contract, flush_waits_for_callbacks_on_memmons_thread)
{
	struct memmon_watch *watch, *other;
	char *p = fresh(2 * PAGE);

	cr_assert(zero(int, memmon_flush(p, PAGE)));
	open_with_callback(note_thread);
	watch = client_watch(p, PAGE);
	other = client_watch(p + PAGE, PAGE);
	cr_assert(zero(int, memmon_flush(p, 0)));
	cr_assert(eq(int, memmon_valid(watch), 1));
	cr_assert(zero(int, memmon_flush(p + 1, 1)));
	cr_assert(eq(int, calls.count, 1));
	cr_assert(zero(int, pthread_equal(calling_thread, pthread_self())));
	cr_assert(eq(int, memmon_valid(watch), 0));
	cr_assert(eq(int, memmon_valid(other), 1));
}

Test(contract, valid_range_answers_for_a_watchs_bytes_only)
{
	struct memmon_watch *watch;
	char *p = fresh(2 * PAGE);

	client_open("auto");
	watch = client_watch(p + 8, PAGE);
	cr_assert(eq(int, memmon_valid_range(watch, p + 8, PAGE), 1));
	cr_assert(eq(int, memmon_valid_range(watch, p + PAGE + 7, 1), 1));
	cr_assert(eq(int, memmon_valid_range(watch, p + 7, 2), 0));
	cr_assert(eq(int, memmon_valid_range(watch, p + 9, PAGE), 0));
	cr_assert(eq(int, memmon_valid_range(watch, p + 9, 0), 0));
	cr_assert(eq(int, memmon_valid_range(NULL, p, 1), 0));
	cr_assert(zero(int, munmap(p + PAGE, PAGE)));
	cr_assert(eq(int, memmon_valid_range(watch, p + 8, 1), 0));
}

Test(contract, close_waits_for_the_callback)
{
	char *p = fresh(LEN);

	open_with_callback(sleep_briefly);
	client_watch(p, LEN);
	client_watch(p, PAGE);
	replace(p, LEN);
	while (!calls.addr)
		usleep(100);
	/* A release does not wait for it. */
	client_check_monitor();
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(gt(int, calls.count, 0));
	calls.count = 0;
	usleep(150000);
	cr_assert(zero(int, calls.count));
}

static _Atomic int unwatched = 1;

static void unwatch_during_close(void)
{
	struct memmon_watch *refused;

	while (memmon_watch(client, calls.addr, 1, &refused) != -EINVAL)
		usleep(100);
	unwatched = memmon_unwatch(released);
}

/* A watch that was freed before that could be another client's by now. */
Test(contract, close_leaves_a_running_callback_its_watch)
{
	char *p = fresh(LEN);

	open_with_callback(unwatch_during_close);
	released = client_watch(p, LEN);
	replace(p, LEN);
	while (!calls.addr)
		usleep(100);
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(zero(int, unwatched));
}

VARIANTS(contract, last_close_leaves_nothing_running, both_kinds)
ParameterizedTest(struct variant *variant, contract, last_close_leaves_nothing_running)
{
	size_t before = count_entries("/proc/self/task"), descriptors;

	need_no_sanitizer();
	variant_apply(variant);
	/* The first client leaves the descriptor that fi_memmon reads. */
	cr_assert(zero(int, memmon_open(NULL, &client)));
	cr_assert(zero(int, memmon_close(client)));
	descriptors = count_entries("/proc/self/fd");
	for (int round = 0; round < 20; round++) {
		open_with_callback(NULL);
		client_check_monitor();
		cr_assert(zero(int, memmon_close(client)));
	}
	cr_assert(eq(sz, count_entries("/proc/self/fd"), descriptors));
	while (count_entries("/proc/self/task") > before)
		usleep(1000);
}

static void *load_blocker(void *unused)
{
	cr_assert(ne(ptr, dlopen(BLOCKER, RTLD_NOW), NULL));
	return unused;
}

/* The blocker's constructor holds the loader's lock until this process says that it is done. */
Test(contract, starting_never_waits_for_the_loader)
{
	pthread_t thread;
	int ends[2];
	char byte;

	need_no_sanitizer();
	cr_assert(zero(int, socketpair(AF_UNIX, SOCK_STREAM, 0, ends)));
	cr_assert(eq(int, dup2(ends[1], 100), 100));
	cr_assert(zero(int, pthread_create(&thread, NULL, load_blocker, NULL)));
	cr_assert(eq(long, read(ends[0], &byte, 1), 1));
	client_open("auto");
	client_check_monitor();
	cr_assert(zero(int, close(ends[0])));
	cr_assert(zero(int, pthread_join(thread, NULL)));
}
