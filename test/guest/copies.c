// SPDX-License-Identifier: BSD-2-Clause
/*
 * Older kernels copy a pinned page at the first write after it was write-protected, and the device
 * keeps the old one. Each case has a cached buffer write-protected, and verifies by RDMA read.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "domain.h"
#include "process.h"

#define HUGE_PAGE (2UL << 20)

static struct mm_loopback loopback;

static void begin(const struct variant *variant)
{
	need_hooks();
	variant_apply(variant);
	domain_open(&loopback);
}

static void check_current_and_cached(void *p, size_t len)
{
	cr_assert(domain_is_current(&loopback, p, len));
	cr_assert(domain_caches(&loopback, p, len, CACHE_TIMEOUT_MS));
}

ParameterizedTestParameters(copies, protection_changes)
{
	for (size_t i = 0; i < MM_COUNT(both_kinds); i++)
		for (size_t row = 0; mm_protection_changes[row].name; row++)
			variant_add(&both_kinds[i], row, mm_protection_changes[row].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, copies, protection_changes)
{
	const struct mm_release *change = &mm_protection_changes[variant->row];
	struct mm_buffer buffer = { 0 };

	begin(variant);
	run_step(change->make, &buffer);
	cr_assert(domain_caches(&loopback, buffer.addr, buffer.len, CACHE_TIMEOUT_MS));
	run_step(change->replace, &buffer);
	check_current_and_cached(buffer.addr, buffer.len);
}

/* Any change of protection write-protects private pages, also one that keeps PROT_WRITE. */
VARIANTS(copies, execute_access_is_added, both_kinds)
ParameterizedTest(struct variant *variant, copies, execute_access_is_added)
{
	char *p;

	begin(variant);
	p = domain_cached_buffer(&loopback);
	cr_assert(zero(int, mprotect(p, LEN, RW | PROT_EXEC)));
	check_current_and_cached(p, LEN);
}

/* The loader calls mprotect() on every thread's stack, past libc's symbol. */
static void *load_with_buffer_on_stack(void *unused)
{
	char *p = alloca(LEN);

	cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
	cr_assert(ne(ptr, dlopen(EXECUTABLE_STACK, RTLD_NOW), NULL));
	check_current_and_cached(p, LEN);
	return unused;
}

VARIANTS(copies, main_stack_becomes_executable, both_kinds)
ParameterizedTest(struct variant *variant, copies, main_stack_becomes_executable)
{
	begin(variant);
	load_with_buffer_on_stack(NULL);
}

VARIANTS(copies, thread_stack_becomes_executable, both_kinds)
ParameterizedTest(struct variant *variant, copies, thread_stack_becomes_executable)
{
	pthread_t thread;

	begin(variant);
	cr_assert(zero(int, pthread_create(&thread, NULL, load_with_buffer_on_stack, NULL)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

/* Before Linux 5.12, fork() shares pinned hugetlb pages with the child instead of copying them. */
VARIANTS(copies, fork_with_private_hugetlb_pages, both_kinds)
ParameterizedTest(struct variant *variant, copies, fork_with_private_hugetlb_pages)
{
	char *p = mmap(NULL, HUGE_PAGE, RW, PRIVATE | MAP_HUGETLB, -1, 0);
	pid_t child;

	cr_assert(ne(ptr, p, MAP_FAILED));
	begin(variant);
	cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
	child = fork();
	if (!child)
		for (;;)
			pause();
	check_current_and_cached(p, LEN);
	kill(child, SIGKILL);
	wait_for(child);
}
