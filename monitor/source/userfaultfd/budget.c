// SPDX-License-Identifier: BSD-2-Clause
#include "uffd.h"

#define DEFAULT_LIMIT 65530
/* In registrations, each worth two mappings. A small start spares most processes the count. */
#define FIRST_CREDIT 64
#define LEAST_CREDIT 16
#define REFUSALS_PER_COUNT 1024

static size_t limit = DEFAULT_LIMIT;
static _Atomic long credit = FIRST_CREDIT;
static _Atomic enum mm_allowance allowance = MM_ANY_RANGE;

static void recount(void)
{
	size_t used = mm_vma_count(), ceiling;

	/* The maps cannot be read now, so the last answer stands. */
	if (!used) {
		credit = LEAST_CREDIT;
		return;
	}
	limit = mm_read_number("/proc/sys/vm/max_map_count", DEFAULT_LIMIT);
	ceiling = limit / 4 * 3;
	if (used >= ceiling) {
		allowance = MM_NO_RANGE;
		credit = REFUSALS_PER_COUNT;
		return;
	}
	allowance = used < limit / 2 ? MM_ANY_RANGE : MM_WHOLE_MAPPINGS;
	/* The program takes mappings too, so spend a quarter of the room and look again. */
	credit = (long)mm_max((ceiling - used) / 8, LEAST_CREDIT);
}

enum mm_allowance mm_budget_allowance(size_t ranges)
{
	/* Unmaps refund what new ranges spend, so a restriction would never be reviewed otherwise.
	 */
	if (allowance != MM_ANY_RANGE)
		credit--;
	if (credit <= 0)
		recount();
	return allowance == MM_ANY_RANGE && 2 * ranges >= limit / 4 ? MM_WHOLE_MAPPINGS : allowance;
}

bool mm_budget_allows_split(void)
{
	return allowance != MM_NO_RANGE && credit > 0;
}

void mm_budget_spend(void)
{
	credit--;
}

void mm_budget_refund(void)
{
	if (allowance != MM_NO_RANGE)
		credit++;
}
