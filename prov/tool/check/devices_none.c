// SPDX-License-Identifier: BSD-2-Clause
#include "check.h"

bool mm_check_devices(void)
{
	mm_show("devices", "unknown: built without libibverbs");
	mm_put("devices", NULL);
	return false;
}
