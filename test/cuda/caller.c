// SPDX-License-Identifier: BSD-2-Clause
/* A library of the program's that is linked with the driver. */
#include "standin.h"

standin_free cuMemFree_v2, caller_free;

int caller_free(void *address, size_t size)
{
	return cuMemFree_v2(address, size);
}
