// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gives each thread a hit counter, by hashing. Thread-local data would be simpler, but a library
 * that needs static TLS can fail to load, and dynamic TLS calls malloc().
 */
#include "core.h"

alignas(64) _Atomic uintptr_t mm_hit_owners[MM_HIT_COUNTERS];

/* With more threads than counters, a long search would cost more than sharing one. */
#define MAX_PROBES 4

static void add_own(_Atomic uint64_t *counter)
{
	mm_write_once(counter, mm_read_once(counter) + 1);
}

void mm_count_hit_slowly(bool checked)
{
	uintptr_t self = mm_thread_id();
	struct mm_hit_counter *counter = NULL;
	size_t home = mm_hit_home();

	for (size_t step = 0; step < MAX_PROBES && !counter; step++) {
		size_t i = (home + step) % MM_HIT_COUNTERS;
		uintptr_t owner = mm_read_once(&mm_hit_owners[i]);

		if (owner == self ||
		    (!owner && atomic_compare_exchange_strong(&mm_hit_owners[i], &owner, self)))
			counter = &mm_stats->hits[i];
	}
	if (counter) {
		add_own(&counter->own);
	} else {
		counter = &mm_stats->hits[home];
		mm_count(&counter->shared);
	}
	if (checked)
		mm_count(&counter->checked);
}

void mm_hits_reset(void)
{
	memset(mm_hit_owners, 0, sizeof(mm_hit_owners));
}
