// SPDX-License-Identifier: BSD-2-Clause
#include "devices.h"

json_t *mm_devices(void)
{
	return NULL;
}
