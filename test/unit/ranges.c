// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "cases.h"
#include "ranges.h"

Test(ranges, agrees_with_an_array)
{
	static bool present[64][16];
	struct mm_ranges ranges = { 0 };
	unsigned int seed = 1, wrong = 0;
	size_t count = 0;

	for (int round = 0; round < 100000; round++) {
		size_t page = (size_t)rand_r(&seed) % 64, len = 1 + (size_t)rand_r(&seed) % 15;
		const struct mm_held key = { (void *)(page << 12), len };
		struct mm_held *held = mm_ranges_find(&ranges, key.addr, len);

		wrong += present[page][len] != !!held;
		present[page][len] = !held;
		count += held ? SIZE_MAX : 1;
		if (held)
			mm_ranges_remove(&ranges, held);
		else
			wrong += !mm_ranges_add(&ranges, &key);
	}
	cr_assert(wrong == 0 && ranges.count == count && count > 100);
	mm_ranges_clear(&ranges);
}
