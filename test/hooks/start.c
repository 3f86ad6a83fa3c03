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

	CHECK(p != MAP_FAILED && !madvise(p, PAGE, MADV_DONTNEED));
	CHECK(!syscall(SYS_munmap, p + 3 * PAGE, PAGE) && mremap(p, 3 * PAGE, PAGE, 0) == p);
	CHECK(!munmap(p, PAGE));
}

static void *churn(void *unused)
{
	for (running++; !started;)
		churn_once();
	for (int i = 0; i < 4; i++) {
		char *p = mmap(NULL, PAGE, RW, PRIVATE, -1, 0);
		struct memmon_watch *watch = client_watch(p, PAGE);

		CHECK(i % 2 ? !munmap(p, PAGE) : !syscall(SYS_munmap, p, PAGE));
		CHECK(!memmon_valid(watch));
	}
	return unused;
}

static void start_once(const void *unused)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, churn, NULL));
	while (running < THREADS)
		sched_yield();
	client_open("memhooks");
	started = true;
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));
}

CASE(start_under_eight_threads)
{
	unsigned long count = cases_scale("MEMMON_STARTS", 25);

	cases_allow((unsigned int)(60 + 2 * count));
	while (count--)
		CHECK(!cases_fork(start_once, NULL));
}
