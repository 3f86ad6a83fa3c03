// SPDX-License-Identifier: BSD-2-Clause
/* What the cache costs in the long run, counted on the stand-in. MEMMON_ROUNDS lengthens it. */
#include <stdlib.h>

#include "process.h"
#include "rig.h"
#include "standin.h"

static struct mm_loopback loopback;

static size_t resident_kib(void)
{
	return proc_number("/proc/self/smaps_rollup", "Anonymous");
}

/* Every round has a range of its own. Unless it is freed, only eviction can end its watch. */
static void stays_flat(const void *frees)
{
	const size_t span = 1UL << 30;
	unsigned long rounds = cases_scale("MEMMON_ROUNDS", 100000);
	char *area = mmap(NULL, span, RW, PRIVATE | MAP_NORESERVE, -1, 0);
	size_t early = 0;

	need_no_sanitizer();
	cases_allow((unsigned int)(60 + rounds / 5000));
	rig_open(&loopback);
	for (unsigned long round = 0; round < rounds; round++) {
		char *p = area + round * 3 * PAGE % (span - LEN);

		rig_key(&loopback, p, 1 + round % PAGE);
		if (frees)
			CHECK(!madvise(p, PAGE, MADV_DONTNEED));
		if (round == 30000)
			early = resident_kib();
	}
	if (resident_kib() > early + 600)
		cases_fail("memory grew from %zu to %zu KiB", early, resident_kib());
	rig_check_monitor(&loopback);
}

CASE(memory_stays_flat_with_frees)
{
	stays_flat("frees");
}

CASE(memory_stays_flat_without_frees)
{
	stays_flat(NULL);
}

CASE(busy_buffers_survive_eviction)
{
	char *area = mm_map_fenced(20000 * PAGE), *busy;
	uint64_t key;

	rig_open(&loopback);
	busy = rig_cached_buffer(&loopback);
	key = rig_key(&loopback, busy, LEN);
	for (size_t i = 0; i < 20000; i++) {
		rig_key(&loopback, area + i * PAGE, PAGE);
		CHECK(i % 100 || rig_key(&loopback, busy, LEN) == key);
	}
}

CASE(just_freed_address_is_cached_at_once)
{
	char *p = fresh(LEN);
	uint32_t before;

	rig_open(&loopback);
	before = standin_registrations();
	for (int round = 0; round < 2000; round++) {
		for (int use = 0; use < 8; use++)
			rig_key(&loopback, p, LEN);
		replace(p, LEN);
	}
	CHECK(standin_registrations() - before >= 2000 && standin_registrations() - before < 2400);
}

/* libfabric unpins at its next lookup, but only what it has been told of. */
CASE(released_buffers_are_unpinned)
{
	char *gone, *kept;
	uint32_t before;

	rig_open(&loopback);
	gone = rig_cached_buffer(&loopback);
	kept = rig_cached_buffer(&loopback);
	before = standin_deregistrations();
	CHECK(!munmap(gone, LEN));
	while (standin_deregistrations() == before)
		rig_key(&loopback, kept, LEN);
}
