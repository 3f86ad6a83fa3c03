// SPDX-License-Identifier: BSD-2-Clause
#include "base/base.h"
#include "cases.h"

static void expect_round(uintptr_t addr, size_t len, size_t unit, uintptr_t start, uintptr_t end)
{
	struct mm_range range = mm_range_round(addr, len, unit);

	cr_assert(range.start == start && range.end == end, "%#zx+%#zx", (size_t)addr, len);
}

Test(range, rounds_outwards_for_any_page_size)
{
	expect_round(0x1000, 1, 0x1000, 0x1000, 0x2000);
	expect_round(0x1fff, 2, 0x1000, 0x1000, 0x3000);
	expect_round(0x1000, 0x1000, 0x1000, 0x1000, 0x2000);
	expect_round(0x11000, 0x1000, 0x10000, 0x10000, 0x20000);
}

Test(range, no_bytes_are_no_pages)
{
	cr_assert(mm_range_empty(mm_range_round(0x1234, 0, 0x1000)));
}

Test(range, ends_at_the_top_when_it_wraps)
{
	expect_round(0x2000, SIZE_MAX, 0x1000, 0x2000, UINTPTR_MAX);
	expect_round(UINTPTR_MAX - 1, 1, 0x1000, UINTPTR_MAX - 0xfff, UINTPTR_MAX);
}

Test(range, neighbours_do_not_overlap)
{
	const struct mm_range low = { 1, 3 }, high = { 3, 5 }, both = { 2, 4 };

	cr_assert(not(mm_range_overlaps(low, high) || mm_range_overlaps(high, low)));
	cr_assert(mm_range_overlaps(low, both) && mm_range_overlaps(both, high));
	cr_assert(mm_range_empty(mm_range_clip(low, high)));
	cr_assert(mm_range_contains(MM_EVERYTHING, low) && !mm_range_contains(low, both));
}
