// SPDX-License-Identifier: BSD-2-Clause
#include "uffd.h"

#define DEFAULT_LIMIT 65530
/* In registrations, each worth two mappings. A small start spares most processes the count. */
#define FIRST_CREDIT 64
#define LEAST_CREDIT 16
#define REFUSALS_PER_COUNT 4096

static size_t limit = DEFAULT_LIMIT;
static _Atomic long credit = FIRST_CREDIT;
static _Atomic bool crowded; /* three quarters of the limit were in use at the last count */

static void recount(void)
{
	size_t used = mm_vma_count();

	/* The maps cannot be read now, so the last answer stands. */
	if (!used) {
		credit = LEAST_CREDIT;
		return;
	}
	limit = mm_read_number("/proc/sys/vm/max_map_count", DEFAULT_LIMIT);
	crowded = used >= limit / 4 * 3;
	/*
	 * The program takes mappings too, so spend a quarter of the room and look again. That is
	 * a sixteenth of the limit or more, so a count adds a few lines' reading to each miss.
	 */
	credit = crowded ? REFUSALS_PER_COUNT : (long)((limit - used) / 8);
}

enum mm_allowance mm_budget_allowance(size_t ranges)
{
	if (crowded)
		credit--;
	if (credit <= 0)
		recount();
	return crowded ? MM_NO_RANGE : 2 * ranges >= limit / 4 ? MM_WHOLE_MAPPINGS : MM_ANY_RANGE;
}

bool mm_budget_allows_split(void)
{
	return !crowded && credit > 0;
}

void mm_budget_spend(void)
{
	credit--;
}

void mm_budget_refund(void)
{
	if (!crowded)
		credit++;
}
