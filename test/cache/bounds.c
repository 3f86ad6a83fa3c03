// SPDX-License-Identifier: BSD-2-Clause
/* What the cache costs in the long run, counted on the stand-in. MEMMON_ROUNDS lengthens it. */
#include <pthread.h>
#include <stdlib.h>

#include "domain.h"
#include "process.h"
#include "standin.h"

static struct mm_loopback loopback;

static size_t resident_kib(void)
{
	return proc_number("/proc/self/smaps_rollup", "Anonymous");
}

/* Every round has a range of its own. Unless it is freed, only eviction can end its watch. */
static void stays_flat(bool frees)
{
	const size_t span = 1UL << 36;
	unsigned long rounds = cases_scale("MEMMON_ROUNDS", 100000);
	char *area = mmap(NULL, span, RW, PRIVATE | MAP_NORESERVE, -1, 0);
	size_t early = 0;

	need_no_sanitizer();
	domain_open(&loopback);
	for (unsigned long round = 0; round < rounds; round++) {
		char *p = area + round * 3 * PAGE % (span - LEN);

		domain_key(&loopback, p, 1 + round % PAGE);
		/* The first rounds fill the tables, as a stalled notifier could at any time. */
		if (frees && round >= 10000)
			cr_assert(zero(int, madvise(p, PAGE, MADV_DONTNEED)));
		/* Without PROCMAP_QUERY, admission faults in a page that pinning would. */
		if (!frees && p >= area + 30000 * PAGE)
			cr_assert(zero(int, madvise(p - 30000 * PAGE, PAGE, MADV_DONTNEED)));
		if (round == 30000)
			early = resident_kib();
	}
	cr_assert(le(sz, resident_kib(), early + 600));
	domain_check_monitor(&loopback);
}

VARIANTS(bounds, memory_stays_flat_with_frees, both_kinds)
ParameterizedTest(struct variant *variant, bounds, memory_stays_flat_with_frees)
{
	variant_apply(variant);
	stays_flat(true);
	variant_check_kind(variant);
}

VARIANTS(bounds, memory_stays_flat_without_frees, both_kinds)
ParameterizedTest(struct variant *variant, bounds, memory_stays_flat_without_frees)
{
	variant_apply(variant);
	stays_flat(false);
}

static _Atomic enum { STARTING, COMPUTING, DONE } phase;

static void *register_and_compute(void *buffer)
{
	static struct mm_loopback own;

	domain_open_unconnected(&own);
	domain_key(&own, buffer, LEN);
	for (phase = COMPUTING; phase != DONE;)
		continue;
	return NULL;
}

Test(bounds, memory_stays_flat_beside_a_busy_threads_stale_entry)
{
	char *p = fresh(LEN);
	pthread_t thread;
	size_t early;

	need_no_sanitizer();
	domain_open(&loopback);
	cr_assert(zero(int, pthread_create(&thread, NULL, register_and_compute, p)));
	while (phase == STARTING)
		usleep(100);
	replace(p, LEN);
	domain_key(&loopback, p, LEN);
	early = resident_kib();
	for (int round = 0; round < 20000; round++)
		domain_key(&loopback, p, LEN);
	cr_assert(le(sz, resident_kib(), early + 150));
	phase = DONE;
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

VARIANTS(bounds, busy_buffers_survive_eviction, both_kinds)
ParameterizedTest(struct variant *variant, bounds, busy_buffers_survive_eviction)
{
	char *area = mm_map_fenced(20000 * PAGE), *busy;
	uint64_t key;

	variant_apply(variant);
	domain_open(&loopback);
	busy = domain_cached_buffer(&loopback);
	key = domain_key(&loopback, busy, LEN);
	for (size_t i = 0; i < 20000; i++) {
		domain_key(&loopback, area + i * PAGE, PAGE);
		if (i % 100 == 0)
			cr_assert(eq(u64, domain_key(&loopback, busy, LEN), key));
	}
}

VARIANTS(bounds, just_freed_address_is_cached_at_once, both_kinds)
ParameterizedTest(struct variant *variant, bounds, just_freed_address_is_cached_at_once)
{
	char *p = fresh(LEN);
	uint32_t before;

	variant_apply(variant);
	domain_open(&loopback);
	before = standin_registrations();
	for (int round = 0; round < 2000; round++) {
		for (int use = 0; use < 8; use++)
			domain_key(&loopback, p, LEN);
		replace(p, LEN);
	}
	cr_assert(ge(u32, standin_registrations() - before, 2000));
	cr_assert(lt(u32, standin_registrations() - before, 2020));
}

VARIANTS(bounds, released_buffers_are_unpinned, both_kinds)
ParameterizedTest(struct variant *variant, bounds, released_buffers_are_unpinned)
{
	char *gone, *kept;
	uint32_t before;

	variant_apply(variant);
	domain_open(&loopback);
	gone = domain_cached_buffer(&loopback);
	kept = domain_cached_buffer(&loopback);
	before = standin_deregistrations();
	cr_assert(zero(int, munmap(gone, LEN)));
	domain_key(&loopback, kept, LEN);
	cr_assert(eq(u32, standin_deregistrations(), before + 1));
}
