// SPDX-License-Identifier: BSD-2-Clause
#include "ranges.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64

static struct mm_held *place(struct mm_ranges *ranges, const struct mm_held *held)
{
	size_t i = mm_ranges_home(ranges, held->addr, held->len);

	while (ranges->slots[i].len)
		i = (i + 1) & (ranges->capacity - 1);
	ranges->slots[i] = *held;
	ranges->count++;
	return &ranges->slots[i];
}

static bool grow(struct mm_ranges *ranges)
{
	struct mm_ranges larger = { .capacity = ranges->capacity ? 2 * ranges->capacity
								 : FIRST_CAPACITY };

	larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
	if (!larger.slots)
		return false;
	for (size_t i = 0; i < ranges->capacity; i++)
		if (ranges->slots[i].len)
			place(&larger, &ranges->slots[i]);
	free(ranges->slots);
	*ranges = larger;
	return true;
}

struct mm_held *mm_ranges_add(struct mm_ranges *ranges, const struct mm_held *held)
{
	if (4 * (ranges->count + 1) > 3 * ranges->capacity && !grow(ranges))
		return NULL;
	return place(ranges, held);
}

void mm_ranges_remove(struct mm_ranges *ranges, struct mm_held *held)
{
	size_t mask = ranges->capacity - 1, hole = (size_t)(held - ranges->slots);

	/* Pull back each later entry of the run that a search would no longer reach. */
	for (size_t i = (hole + 1) & mask; ranges->slots[i].len; i = (i + 1) & mask) {
		size_t home = mm_ranges_home(ranges, ranges->slots[i].addr, ranges->slots[i].len);

		if (((i - home) & mask) >= ((i - hole) & mask)) {
			ranges->slots[hole] = ranges->slots[i];
			hole = i;
		}
	}
	ranges->slots[hole].len = 0;
	ranges->count--;
}

void mm_ranges_clear(struct mm_ranges *ranges)
{
	free(ranges->slots);
	*ranges = (struct mm_ranges){ 0 };
}
