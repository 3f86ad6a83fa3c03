// SPDX-License-Identifier: BSD-2-Clause
/*
 * Freed buffers are dropped while a program runs, whoever frees them, and the cache survives that.
 * setups.sh also runs this on verbs' own cache in libfabric 2.6, which a notify() or a second miss
 * beside a miss would corrupt. MEMMON_SECONDS lengthens the races.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "domain.h"
#include "process.h"

#define SLOTS 256
#define THREADS 2

static struct mm_loopback domains[THREADS];
static _Atomic bool done;

/* Buffers on their way to whoever frees them. The length is in the low bits. */
static _Atomic uintptr_t doomed[SLOTS];

static void free_slot(size_t slot)
{
	uintptr_t word = atomic_exchange(&doomed[slot], 0);

	if (word)
		munmap((void *)(word & -PAGE), word % PAGE * PAGE);
}

static long deadline(void)
{
	return mm_time(CLOCK_MONOTONIC) +
	       (long)cases_scale("MEMMON_SECONDS", 1) * 1000 * MM_MILLISECOND;
}

/* Maps buffers, registers pieces of them, and frees older ones itself unless another has. */
static void *churn(void *domain)
{
	unsigned int seed = (unsigned int)(uintptr_t)domain;

	for (long end = deadline(); mm_time(CLOCK_MONOTONIC) < end;) {
		size_t pages = 1 + (size_t)rand_r(&seed) % 16, slot = (size_t)rand_r(&seed) % SLOTS;
		char *p = mmap(NULL, pages * PAGE, RW, PRIVATE, -1, 0);
		uintptr_t empty = 0;

		cr_assert(ne(ptr, p, MAP_FAILED));
		for (int use = 0; use < 4; use++)
			domain_key(domain, p + (size_t)rand_r(&seed) % (pages * PAGE - 512), 512);
		while (!atomic_compare_exchange_strong(&doomed[slot], &empty,
						       (uintptr_t)p | pages)) {
			free_slot(slot);
			empty = 0;
		}
	}
	return NULL;
}

static void *free_slots(void *unused)
{
	for (size_t slot = 0; !done; slot++)
		free_slot(slot % SLOTS);
	return unused;
}

static void free_in_handler(int signal)
{
	static _Atomic size_t next;
	int saved_errno = errno;

	for (int i = 0; i < 8; i++)
		free_slot(next++ % SLOTS);
	errno = saved_errno;
}

static void begin(const struct variant *variant)
{
	variant_apply(variant);
	for (size_t i = 0; i < THREADS; i++)
		domain_open(&domains[i]);
}

/* Closing a domain walks all of its cache. */
static void end(void)
{
	for (size_t i = 0; i < THREADS; i++) {
		domain_check_monitor(&domains[i]);
		mm_loopback_close(&domains[i]);
	}
}

VARIANTS(purge, one_thread_churns, both_kinds)
ParameterizedTest(struct variant *variant, purge, one_thread_churns)
{
	begin(variant);
	churn(domains);
	end();
}

VARIANTS(purge, another_thread_frees, both_kinds)
ParameterizedTest(struct variant *variant, purge, another_thread_frees)
{
	pthread_t thread;

	begin(variant);
	cr_assert(zero(int, pthread_create(&thread, NULL, free_slots, NULL)));
	churn(domains);
	done = true;
	cr_assert(zero(int, pthread_join(thread, NULL)));
	end();
}

VARIANTS(purge, a_signal_handler_frees, both_kinds)
ParameterizedTest(struct variant *variant, purge, a_signal_handler_frees)
{
	struct itimerval often = { { 0, 200 }, { 0, 200 } };
	struct sigaction action = { .sa_handler = free_in_handler, .sa_flags = SA_RESTART };

	need_no_sanitizer();
	begin(variant);
	cr_assert(zero(int, sigaction(SIGPROF, &action, NULL)));
	cr_assert(zero(int, setitimer(ITIMER_PROF, &often, NULL)));
	churn(domains);
	cr_assert(zero(int, setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL)));
	end();
}

VARIANTS(purge, each_thread_has_a_domain, both_kinds)
ParameterizedTest(struct variant *variant, purge, each_thread_has_a_domain)
{
	pthread_t thread;

	begin(variant);
	/* Entries that this thread leaves in the domain that it hands over. */
	for (size_t slot = 0; slot < SLOTS; slot++) {
		doomed[slot] = (uintptr_t)mmap(NULL, PAGE, RW, PRIVATE, -1, 0) | 1;
		domain_key(&domains[1], (void *)(doomed[slot] - 1), PAGE);
	}
	cr_assert(zero(int, pthread_create(&thread, NULL, churn, &domains[1])));
	churn(&domains[0]);
	cr_assert(zero(int, pthread_join(thread, NULL)));
	end();
}

static _Atomic unsigned int laps;

/* Many misses in a row, with no lookup that could drop the last lap's entries for them. */
static void *miss_in_any_domain(void *domain_count)
{
	char *p = fresh(800 * PAGE);

	for (long end = deadline(); mm_time(CLOCK_MONOTONIC) < end;) {
		struct mm_loopback *domain = &domains[laps++ % (size_t)domain_count];

		for (size_t i = 0; i < 800; i++)
			domain_key(domain, p + i * PAGE, PAGE);
		cr_assert(zero(int, madvise(p, 800 * PAGE, MADV_DONTNEED)));
	}
	return NULL;
}

static void *release_beside_misses(void *domain_count)
{
	char *p = fresh(64 * PAGE);

	while (!done) {
		for (size_t i = 0; i < 64; i++)
			domain_key(&domains[i % (size_t)domain_count], p + i * PAGE, PAGE);
		cr_assert(zero(int, madvise(p, 64 * PAGE, MADV_DONTNEED)));
	}
	return NULL;
}

ParameterizedTestParameters(purge, threads_share)
{
	variant_add(&both_kinds[0], 1, "one_domain");
	variant_add(&both_kinds[0], THREADS, "two_domains");
	return variants_added();
}

ParameterizedTest(struct variant *variant, purge, threads_share)
{
	void *domain_count = (void *)variant->row;
	pthread_t missing, releasing;

	begin(variant);
	cr_assert(zero(int, pthread_create(&missing, NULL, miss_in_any_domain, domain_count)));
	cr_assert(zero(int, pthread_create(&releasing, NULL, release_beside_misses, domain_count)));
	miss_in_any_domain(domain_count);
	done = true;
	cr_assert(zero(int, pthread_join(missing, NULL)));
	cr_assert(zero(int, pthread_join(releasing, NULL)));
	end();
}

static struct fid_mem_monitor *plugin;

static void *unsubscribe_slots(void *unused)
{
	for (size_t slot = 0; !done; slot++) {
		uintptr_t addr = doomed[slot % SLOTS];

		if (addr) {
			plugin->export_ops->unsubscribe(plugin, (void *)addr, PAGE);
			doomed[slot % SLOTS] = 0;
		}
	}
	return unused;
}

/* The test plays libfabric: one thread holds its lock, as it were, and cxi's thread does not. */
Test(purge, unsubscribe_comes_without_the_lock)
{
	char *area = fresh(4096 * PAGE), *kept = fresh(PAGE);
	pthread_t thread;

	plugin = domain_open_with_plugin(domains);
	cr_assert(zero(int, plugin->export_ops->subscribe(plugin, kept, PAGE)));
	cr_assert(zero(int, pthread_create(&thread, NULL, unsubscribe_slots, NULL)));
	for (long i = 0, end = deadline(); mm_time(CLOCK_MONOTONIC) < end; i++) {
		char *p = area + (size_t)i % 4096 * PAGE;

		cr_assert(plugin->export_ops->valid(plugin, kept, PAGE));
		if (doomed[i % SLOTS])
			continue;
		cr_assert(zero(int, plugin->export_ops->subscribe(plugin, p, PAGE)));
		cr_assert(plugin->export_ops->valid(plugin, p, PAGE));
		doomed[i % SLOTS] = (uintptr_t)p;
	}
	done = true;
	cr_assert(zero(int, pthread_join(thread, NULL)));
}
