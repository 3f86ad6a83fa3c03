// SPDX-License-Identifier: BSD-2-Clause
/* A library whose loading lasts until the peer of descriptor 100 closes. */
#include <unistd.h>

__attribute__((constructor)) static void block(void)
{
	char byte = 0;

	if (write(100, &byte, 1) == 1)
		while (read(100, &byte, 1) > 0)
			;
}
