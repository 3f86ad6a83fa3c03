// SPDX-License-Identifier: BSD-2-Clause
/* The cache stays correct, and in use, in a process that it shares with others. */
#include <dlfcn.h>
#include <stdlib.h>

#include "patchers.h"
#include "process.h"
#include "rig.h"

static struct mm_loopback loopback;

/* "d" opens the domain, "u" loads UCX, "o" and "x" load and unload Open MPI's patcher. */
static void take_steps(const void *steps)
{
	for (const char *step = steps; *step; step++) {
		char *p = loopback.domain ? rig_cached_buffer(&loopback) : NULL;

		if (*step == '-') {
			need_hooks();
			forbid_userfaultfd();
		} else if (*step == 'd') {
			rig_open(&loopback);
		} else if (*step == 'u') {
			load_ucx(false);
		} else {
			(*step == 'o' ? load_opal : unload_opal)();
		}
		if (p) {
			replace(p, LEN);
			CHECK(rig_current(&loopback, p, LEN));
		}
		check_patchers_events();
	}
	rig_check_monitor(&loopback);
}

__attribute__((constructor)) static void add_orders(void)
{
	static const char *const orders[] = { "duox", "uodx", "-duox", "-odx", "-ud" };

	for (size_t i = 0; i < MM_COUNT(orders); i++)
		cases_add(take_steps, orders[i], "patchers/%s", orders[i]);
}

CASE(no_writable_code)
{
	need_userfaultfd();
	forbid_writable_code();
	rig_open(&loopback);
	rig_check_monitor(&loopback);
}

CASE(unprivileged)
{
	const char *folder = getenv("FI_PROVIDER_PATH");
	char *p;

	need_userfaultfd();
	/* The other user may have no way to the build folder, and cannot use root's devices. */
	CHECK(folder && !chdir(folder) && dlopen("./libmemmon-fi.so", RTLD_NOW));
	setenv("FI_PROVIDER_PATH", ".", 1);
	if (!getuid() && (setgid(65534) || setuid(65534)))
		cases_skip("no other user here");
	rig_open(&loopback);
	p = rig_cached_buffer(&loopback);
	discard_inline(p, LEN);
	CHECK(rig_current(&loopback, p, LEN));
}

/* Whichever domain asks first, and however often, the other's old registration stays dead. */
CASE(two_domains_hold_one_range)
{
	static struct mm_loopback other;
	char *p;

	rig_open(&loopback);
	rig_open(&other);
	p = rig_cached_buffer(&loopback);
	for (int round = 0; round < 6; round++) {
		CHECK(rig_prime(&other, p, LEN, RIG_PATIENCE_MS));
		CHECK(rig_prime(&loopback, p, LEN, RIG_PATIENCE_MS));
		replace(p, LEN);
		for (int again = 0; again <= round; again++)
			rig_key(&other, p, LEN);
		CHECK(rig_current(&loopback, p, LEN) && rig_current(&other, p, LEN));
	}
}

CASE(domains_come_and_go)
{
	char *p = fresh(LEN);

	for (int round = 0; round < 5; round++) {
		rig_open(&loopback);
		CHECK(rig_prime(&loopback, p, LEN, RIG_PATIENCE_MS));
		replace(p, LEN);
		if (round % 2)
			CHECK(rig_current(&loopback, p, LEN));
		mm_loopback_close(&loopback);
	}
}

static _Atomic bool done;

static void *register_and_free(void *unused)
{
	while (!done) {
		char *p = mmap(NULL, PAGE, RW, PRIVATE, -1, 0);

		for (int i = 0; i < 20; i++)
			rig_key(&loopback, p, PAGE);
		munmap(p, PAGE);
	}
	return unused;
}

static void free_something(const void *unused)
{
	replace(fresh(LEN), LEN);
}

CASE(forks_beside_a_busy_thread)
{
	pthread_t thread;

	rig_open(&loopback);
	CHECK(!pthread_create(&thread, NULL, register_and_free, NULL));
	for (int i = 0; i < 30; i++)
		CHECK(!cases_fork(free_something, NULL));
	done = true;
	CHECK(!pthread_join(thread, NULL));
	rig_check_monitor(&loopback);
}

static uint64_t parents_key;

/*
 * The inherited registration is of the parent's pages.
 * Verbs lets a child register, but not send.
 */
static void register_in_child(const void *inherited)
{
	static struct mm_loopback own;
	char *p = (char *)inherited;
	uint64_t key;

	rig_open_domain(&own);
	CHECK(mm_loopback_cached(&own, p, LEN, RIG_PATIENCE_MS) == 1);
	CHECK(rig_key(&loopback, p, LEN) != parents_key);
	key = rig_key(&own, p, LEN);
	discard_inline(p, LEN);
	CHECK(rig_key(&own, p, LEN) != key);
}

CASE(child_has_a_cache_of_its_own)
{
	char *p;

	need_userfaultfd();
	need_threads_after_fork();
	if (getenv("RDMAV_FORK_SAFE"))
		cases_skip("verbs' fork safety takes registered pages from the child");
	rig_open(&loopback);
	p = rig_cached_buffer(&loopback);
	parents_key = rig_key(&loopback, p, LEN);
	CHECK(!cases_fork(register_in_child, p));
	CHECK(rig_prime(&loopback, p, LEN, RIG_PATIENCE_MS));
	discard_inline(p, LEN);
	CHECK(rig_current(&loopback, p, LEN));
}

/* Verbs hides registered pages from children, which splits their mapping while they are cached. */
CASE(fork_safety_lets_a_cached_buffer_move)
{
	char *p = fresh(4 * LEN);

	need_hooks();
	setenv("RDMAV_FORK_SAFE", "1", 1);
	rig_open(&loopback);
	CHECK(rig_prime(&loopback, p + LEN, LEN, RIG_PATIENCE_MS));
	CHECK(rig_is_real || !madvise(p + LEN, LEN, MADV_DONTFORK));
	CHECK(mremap(p, 4 * LEN, 8 * LEN, MREMAP_MAYMOVE) != MAP_FAILED);
	CHECK(mmap(p, 4 * LEN, RW, PRIVATE | MAP_FIXED, -1, 0) == p);
	CHECK(rig_current(&loopback, p + LEN, LEN));
}

CASE(own_advice_still_fails_a_move)
{
	char *p = fresh(4 * LEN);

	if (getenv("RDMAV_FORK_SAFE"))
		cases_skip("verbs' fork safety gives the same advice");
	rig_open(&loopback);
	CHECK(rig_prime(&loopback, p + LEN, LEN, RIG_PATIENCE_MS));
	CHECK(!madvise(p + LEN, LEN, MADV_DONTFORK));
	CHECK(mremap(p, 4 * LEN, 8 * LEN, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
}

static void *free_for_ever(void *buffer)
{
	for (;;)
		madvise(buffer, LEN, MADV_DONTNEED);
	return NULL;
}

static char *left_over;

__attribute__((destructor(101))) static void free_late(void)
{
	if (left_over)
		discard_inline(left_over, LEN);
}

static void leave_untidily(const void *unused)
{
	pthread_t thread;

	rig_open(&loopback);
	left_over = rig_cached_buffer(&loopback);
	CHECK(!pthread_create(&thread, NULL, free_for_ever, rig_cached_buffer(&loopback)));
	pthread_detach(thread);
	exit(0);
}

CASE(exit_with_domains_open_and_threads_freeing)
{
	for (int i = 0; i < 3; i++)
		CHECK(!cases_fork(leave_untidily, NULL));
}
