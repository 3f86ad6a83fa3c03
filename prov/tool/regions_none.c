// SPDX-License-Identifier: BSD-2-Clause
#include "tool.h"

json_t *mm_regions_by_thread(const char **why)
{
	*why = "this fi_memmon was built without libnl";
	return NULL;
}
