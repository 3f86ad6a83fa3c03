// SPDX-License-Identifier: BSD-2-Clause
/* Which entries a domain's cache keeps, and which it serves; on the stand-in. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "strict.h"

static struct mm_loopback loopback;
static char *area;

static void begin(const char *variable, const char *value)
{
	if (variable)
		setenv(variable, value, 1);
	standin_be_strict(SIZE_MAX / 2);
	area = fresh(256 * PAGE);
	domain_open(&loopback);
}

static uint64_t use(size_t first, size_t pages)
{
	return domain_key(&loopback, area + first * PAGE, pages * PAGE);
}

Test(entries, any_piece_hits_and_nothing_beyond)
{
	uint64_t key;

	begin(NULL, NULL);
	key = domain_key(&loopback, area + 100, 3 * PAGE);
	for (size_t skip = 0; skip < 3 * PAGE; skip += 509) {
		cr_assert(eq(u64, domain_key(&loopback, area + 100 + skip, 3 * PAGE - skip), key));
		cr_assert(eq(u64, domain_key(&loopback, area + 100, 1 + skip), key));
	}
	cr_assert(ne(u64, domain_key(&loopback, area + 99, 2), key));
	cr_assert(ne(u64, domain_key(&loopback, area + 101, 3 * PAGE), key));
}

Test(entries, overlapping_windows_all_stay)
{
	begin(NULL, NULL);
	for (size_t i = 0; i < 400; i++)
		use(i % 200, 50);
	cr_assert(eq(u32, standin_registrations(), 200));
}

Test(entries, a_larger_range_replaces_those_within_it)
{
	uint64_t across;

	begin(NULL, NULL);
	for (size_t i = 0; i < 10; i++)
		use(i, 1);
	across = use(9, 2);
	use(0, 10);
	cr_assert(eq(u32, count_registered(), 2));
	cr_assert(is_registered(across));
}

Test(entries, the_count_is_obeyed_and_the_least_used_goes)
{
	uint64_t keys[4];

	begin("FI_MR_CACHE_MAX_COUNT", "4");
	for (size_t i = 0; i < 4; i++)
		keys[i] = use(i, 1);
	use(0, 1);
	use(2, 1);
	use(4, 1);
	use(5, 1);
	for (size_t i = 0; i < 4; i++)
		cr_assert(eq(int, is_registered(keys[i]), i % 2 == 0));
	cr_assert(eq(u32, count_registered(), 4));
}

Test(entries, the_size_is_obeyed)
{
	uint64_t small;
	char limit[32];

	snprintf(limit, sizeof(limit), "%zu", 10 * PAGE);
	begin("FI_MR_CACHE_MAX_SIZE", limit);
	use(0, 4);
	small = use(10, 4);
	use(20, 6);
	cr_assert(eq(u32, count_registered(), 2));
	/* One that could never fit costs the others nothing. */
	cr_assert(not(is_registered(use(30, 11))));
	cr_assert(eq(u64, use(10, 4), small));
}

Test(entries, one_that_has_no_room_serves_its_pieces_while_it_is_open)
{
	struct fid_mr *mr;

	begin("FI_MR_CACHE_MAX_SIZE", "1000");
	mr = open_mr(&loopback, area, 8 * PAGE, ALL_ACCESS);
	cr_assert(eq(u64, use(3, 1), fi_mr_key(mr)));
	cr_assert(is_registered(domain_key(&loopback, area + 9 * PAGE, 1000)));
	cr_assert(not(is_registered(close_mr(mr))));
}

Test(entries, an_open_registration_is_not_evicted_until_it_is_closed)
{
	struct fid_mr *open[2];
	uint64_t keys[2];

	begin("FI_MR_CACHE_MAX_COUNT", "2");
	for (size_t i = 0; i < 2; i++)
		open[i] = open_mr(&loopback, area + i * PAGE, PAGE, ALL_ACCESS);
	cr_assert(not(is_registered(use(5, 1))));
	cr_assert(eq(u64, use(0, 1), fi_mr_key(open[0])));
	for (size_t i = 0; i < 2; i++)
		keys[i] = close_mr(open[i]);
	cr_assert(is_registered(keys[0]) && is_registered(keys[1]));
	for (size_t i = 5; i < 9; i++)
		cr_assert(is_registered(use(i, 1)));
	cr_assert(not(is_registered(keys[0]) || is_registered(keys[1])));
}

static void *open_first_page(void *unused)
{
	/* The first hit makes this thread's handle, and the second gets it. */
	use(0, 1);
	return open_mr(&loopback, area, PAGE, ALL_ACCESS);
}

Test(entries, another_threads_use_keeps_an_entry)
{
	struct fid_mr *own, *others;
	pthread_t thread;
	uint64_t key;

	begin("FI_MR_CACHE_MAX_COUNT", "2");
	own = open_mr(&loopback, area, PAGE, ALL_ACCESS);
	cr_assert(zero(int, pthread_create(&thread, NULL, open_first_page, NULL)));
	cr_assert(zero(int, pthread_join(thread, (void **)&others)));
	cr_assert(ne(ptr, others, own));
	cr_assert(eq(ptr, fi_mr_desc(others), fi_mr_desc(own)));
	key = close_mr(own);
	for (size_t i = 1; i < 9; i++)
		use(i, 1);
	cr_assert(eq(u64, use(0, 1), key));
	replace(area, PAGE);
	cr_assert(ne(u64, use(0, 1), key));
	cr_assert(is_registered(key));
	cr_assert(not(is_registered(close_mr(others))));
}

static _Atomic bool stalled, done;

/* Stops a hit wherever it is. It may hold a lock, so it does not wait for the other thread. */
static void stall(int signal)
{
	int saved_errno = errno;

	stalled = true;
	usleep(50);
	stalled = false;
	errno = saved_errno;
}

static void *hit_first_page(void *unused)
{
	while (!done)
		cr_assert(
			eq(uint, standin_region(use(0, 1))->access & REMOTE_RIGHTS, REMOTE_RIGHTS));
	return unused;
}

Test(entries, a_hit_notices_that_its_entry_was_reused_meanwhile)
{
	long end = mm_time(CLOCK_MONOTONIC) + 2000 * MM_MILLISECOND;
	pthread_t thread;

	begin("FI_MR_CACHE_MAX_COUNT", "1");
	cr_assert(zero(int, sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = stall }, NULL)));
	cr_assert(zero(int, pthread_create(&thread, NULL, hit_first_page, NULL)));
	while (mm_time(CLOCK_MONOTONIC) < end) {
		usleep(100);
		pthread_kill(thread, SIGUSR1);
		for (int naps = 0; !stalled && naps < 100; naps++)
			sched_yield();
		/* The second of these reuses the entry that the first has evicted. */
		use(1, 1);
		close_mr(open_mr(&loopback, area, PAGE, FI_REMOTE_READ));
	}
	done = true;
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

Test(entries, closing_the_domain_leaves_only_what_is_open)
{
	struct fid_mr *mr;

	begin(NULL, NULL);
	use(0, 1);
	mr = open_mr(&loopback, area + PAGE, PAGE, ALL_ACCESS);
	cr_assert(zero(int, fi_close(&loopback.domain->fid)));
	cr_assert(eq(u32, count_registered(), 1));
	cr_assert(not(is_registered(close_mr(mr))));
}

Test(entries, a_child_inherits_no_closed_registration)
{
	pid_t child;

	begin(NULL, NULL);
	use(0, 1);
	child = fork();
	if (!child)
		_exit((int)count_registered());
	cr_assert(zero(int, wait_for(child)));
}
