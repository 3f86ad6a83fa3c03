// SPDX-License-Identifier: BSD-2-Clause
/* The cache across fork() and exit(). */
#include <stdlib.h>

#include "domain.h"
#include "process.h"

static struct mm_loopback loopback;

/* Releases a buffer's pages as a process of its kind would. */
static void (*discard)(void *p, size_t len);

static void discard_by_libc(void *p, size_t len)
{
	cr_assert(zero(int, madvise(p, len, MADV_DONTNEED)));
}

static void begin(const struct variant *variant)
{
	variant_apply(variant);
	discard = variant->bypassing ? discard_inline : discard_by_libc;
}

static _Atomic bool done;

static void *register_and_free(void *unused)
{
	while (!done) {
		char *p = mmap(NULL, PAGE, RW, PRIVATE, -1, 0);

		for (int i = 0; i < 20; i++)
			domain_key(&loopback, p, PAGE);
		munmap(p, PAGE);
	}
	return unused;
}

static void free_something(const void *unused)
{
	replace(fresh(LEN), LEN);
}

VARIANTS(fork, forks_beside_a_busy_thread, both_kinds)
ParameterizedTest(struct variant *variant, fork, forks_beside_a_busy_thread)
{
	pthread_t thread;

	begin(variant);
	domain_open(&loopback);
	cr_assert(zero(int, pthread_create(&thread, NULL, register_and_free, NULL)));
	for (int i = 0; i < 30; i++)
		cr_assert(zero(int, cases_fork(free_something, NULL)));
	done = true;
	cr_assert(zero(int, pthread_join(thread, NULL)));
	domain_check_monitor(&loopback);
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

	domain_open_unconnected(&own);
	cr_assert(eq(int, mm_loopback_cached(&own, p, LEN, CACHE_TIMEOUT_MS), 1));
	cr_assert(ne(u64, domain_key(&loopback, p, LEN), parents_key));
	key = domain_key(&own, p, LEN);
	discard(p, LEN);
	cr_assert(ne(u64, domain_key(&own, p, LEN), key));
}

VARIANTS(fork, child_has_a_cache_of_its_own, both_kinds)
ParameterizedTest(struct variant *variant, fork, child_has_a_cache_of_its_own)
{
	char *p;

	begin(variant);
	need_threads_after_fork();
	if (getenv("RDMAV_FORK_SAFE"))
		cr_skip("verbs' fork safety takes registered pages from the child");
	domain_open(&loopback);
	p = domain_cached_buffer(&loopback);
	parents_key = domain_key(&loopback, p, LEN);
	cr_assert(zero(int, cases_fork(register_in_child, p)));
	cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
	discard(p, LEN);
	cr_assert(domain_is_current(&loopback, p, LEN));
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
		discard(left_over, LEN);
}

static void exit_uncleanly(const void *unused)
{
	pthread_t thread;

	domain_open(&loopback);
	left_over = domain_cached_buffer(&loopback);
	cr_assert(zero(int, pthread_create(&thread, NULL, free_for_ever,
					   domain_cached_buffer(&loopback))));
	pthread_detach(thread);
	exit(0);
}

VARIANTS(fork, exit_with_domains_open_and_threads_freeing, both_kinds)
ParameterizedTest(struct variant *variant, fork, exit_with_domains_open_and_threads_freeing)
{
	begin(variant);
	for (int i = 0; i < 3; i++)
		cr_assert(zero(int, cases_fork(exit_uncleanly, NULL)));
}
