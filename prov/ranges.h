/* SPDX-License-Identifier: BSD-2-Clause */
/* A hash table of the ranges that libfabric has subscribed to, by address and length. */
#pragma once

#include "base/base.h"

struct mm_held {
	const void *addr;
	size_t len; /* 0 in a free slot */
	struct memmon_watch *watch; /* NULL once the last holder is gone */
	uint32_t importers; /* their generation, from mm_importers_subscribe() */
	uint16_t holders; /* never fewer than the cache entries with this range */
	uint16_t last_used; /* see import/monitor.c */
};

/* For readers without the subscriptions lock. */
static inline struct memmon_watch *mm_held_watch(const struct mm_held *held)
{
	return __atomic_load_n(&held->watch, __ATOMIC_RELAXED);
}

struct mm_ranges {
	struct mm_held *slots;
	size_t capacity; /* 0 or a power of two, and a third more than the count at least */
	size_t count;
};

static inline size_t mm_ranges_home(const struct mm_ranges *ranges, const void *addr, size_t len)
{
	return mm_hash((uintptr_t)addr + ((uint64_t)len << 23), ranges->capacity);
}

static inline struct mm_held *mm_ranges_find(struct mm_ranges *ranges, const void *addr, size_t len)
{
	size_t i = mm_ranges_home(ranges, addr, len);

	if (!ranges->count || !len)
		return NULL;
	while (__builtin_expect(ranges->slots[i].addr != addr || ranges->slots[i].len != len, 0)) {
		if (!ranges->slots[i].len)
			return NULL;
		i = (i + 1) & (ranges->capacity - 1);
	}
	return &ranges->slots[i];
}

/* Adding and removing move the other entries. Adding returns NULL without memory. */
struct mm_held *mm_ranges_add(struct mm_ranges *ranges, const struct mm_held *held);
void mm_ranges_remove(struct mm_ranges *ranges, struct mm_held *held);
void mm_ranges_clear(struct mm_ranges *ranges);
