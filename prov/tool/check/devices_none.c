// SPDX-License-Identifier: BSD-2-Clause
#include "check.h"

json_t *mm_devices(void)
{
	return NULL;
}
