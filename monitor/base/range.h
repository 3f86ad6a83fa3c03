/* SPDX-License-Identifier: BSD-2-Clause */
/* Address ranges, as pure functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The end is exclusive. */
struct mm_range {
	uintptr_t start, end;
};

#define MM_EVERYTHING ((struct mm_range){ 0, UINTPTR_MAX })
#define MM_CONTAINER(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define MM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uintptr_t mm_min(uintptr_t a, uintptr_t b)
{
	return a < b ? a : b;
}

static inline uintptr_t mm_max(uintptr_t a, uintptr_t b)
{
	return a > b ? a : b;
}

/* An index below `count`, at most 2^32. The product's top bits spread any stride evenly. */
static inline size_t mm_hash(uint64_t key, size_t count)
{
	return (size_t)((key * UINT64_C(0x9e3779b97f4a7c15) >> 32) * count >> 32);
}

static inline size_t mm_range_len(struct mm_range r)
{
	return r.end - r.start;
}

static inline bool mm_range_empty(struct mm_range r)
{
	return r.start >= r.end;
}

static inline bool mm_range_overlaps(struct mm_range a, struct mm_range b)
{
	return a.start < b.end && b.start < a.end;
}

static inline bool mm_range_contains(struct mm_range outer, struct mm_range inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

static inline struct mm_range mm_range_clip(struct mm_range r, struct mm_range bounds)
{
	return (struct mm_range){ mm_max(r.start, bounds.start), mm_min(r.end, bounds.end) };
}

/* Every unit that the bytes touch; `unit` is a power of two. A range that wraps ends at the top. */
static inline struct mm_range mm_range_round(uintptr_t addr, size_t len, size_t unit)
{
	struct mm_range r = { addr & ~(unit - 1), 0 };

	if (!len)
		r.end = r.start;
	else if (__builtin_add_overflow(addr, len - 1, &r.end) ||
		 __builtin_add_overflow(r.end | (unit - 1), 1, &r.end))
		r.end = UINTPTR_MAX;
	return r;
}
