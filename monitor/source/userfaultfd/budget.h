/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps watching from using up vm.max_map_count.
 *
 * Registering part of a mapping makes three of it, and registering all of it keeps later
 * neighbours from merging with it, for good once they have pages. So each registration spends
 * credit, only an unmap refunds it, and when it runs out the mappings are counted.
 */
#pragma once

#include <stdbool.h>

enum mm_allowance {
	MM_ANY_RANGE,
	MM_WHOLE_MAPPINGS, /* over a quarter of the limit is in use */
	MM_NO_RANGE, /* over three quarters are */
};

/* Before a new watch; may read the process's map. */
enum mm_allowance mm_budget_allowance(void);

/* Safe in a hook. */
bool mm_budget_allows_split(void);
void mm_budget_spend(void);
void mm_budget_refund(void);
