// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gives each thread a hit counter, by hashing. Thread-local data would be simpler, but a library
 * that needs static TLS can fail to load, and dynamic TLS calls malloc().
 */
#include "core.h"

alignas(64) _Atomic uintptr_t mm_hit_owners[MM_HIT_COUNTERS];

void mm_count_hit_slowly(size_t home)
{
	uintptr_t self = mm_thread_id();

	for (size_t step = 0; step < MM_HIT_COUNTERS; step++) {
		size_t i = (home + step) % MM_HIT_COUNTERS;
		uintptr_t owner = mm_read_once(&mm_hit_owners[i]);
		_Atomic uint64_t *own = &mm_stats->hits[i].own;

		if (owner == self ||
		    (!owner && atomic_compare_exchange_strong(&mm_hit_owners[i], &owner, self))) {
			mm_write_once(own, mm_read_once(own) + 1);
			return;
		}
	}
	mm_count(&mm_stats->hits[home].shared);
}

void mm_hits_reset(void)
{
	memset(mm_hit_owners, 0, sizeof(mm_hit_owners));
}
