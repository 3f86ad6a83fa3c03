// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fresh processes start the hooks while eight threads map and unmap.
 * MEMMON_STARTS sets how many.
 */
#include "client.h"

#define THREADS 8

static _Atomic int running;
static _Atomic bool started;

/* Through each function whose patch is written in another way. */
static void churn_once(void)
{
	char *p = mmap(NULL, 4 * PAGE, RW, PRIVATE, -1, 0);

	cr_assert(ne(ptr, p, MAP_FAILED));
	cr_assert(zero(int, madvise(p, PAGE, MADV_DONTNEED)));
	cr_assert(zero(long, syscall(SYS_munmap, p + 3 * PAGE, PAGE)));
	cr_assert(eq(ptr, mremap(p, 3 * PAGE, PAGE, 0), p));
	cr_assert(zero(int, munmap(p, PAGE)));
}

static void *churn(void *unused)
{
	for (running++; !started;)
		churn_once();
	for (int i = 0; i < 4; i++) {
		char *p = mmap(NULL, PAGE, RW, PRIVATE, -1, 0);
		struct memmon_watch *watch = client_watch(p, PAGE);

		cr_assert(zero(long, i % 2 ? munmap(p, PAGE) : syscall(SYS_munmap, p, PAGE)));
		cr_assert(not(memmon_valid(watch)));
	}
	return unused;
}

static void start_once(const void *unused)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_create(&threads[i], NULL, churn, NULL)));
	while (running < THREADS)
		sched_yield();
	client_open("memhooks");
	started = true;
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
}

Test(start, start_under_eight_threads)
{
	unsigned long count = cases_scale("MEMMON_STARTS", 25);

	while (count--)
		cr_assert(zero(int, cases_fork(start_once, NULL)));
}
