// SPDX-License-Identifier: BSD-2-Clause
#include "summary.h"

const char *mm_regions_visit(mm_region_visitor *visit, void *arg)
{
	return "this fi_memmon was built without libnl";
}
