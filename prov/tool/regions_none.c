// SPDX-License-Identifier: BSD-2-Clause
#include "summary.h"

const char *mm_regions_count(const struct mm_processes *list)
{
	return "this fi_memmon was built without libnl";
}
