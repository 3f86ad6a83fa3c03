// SPDX-License-Identifier: BSD-2-Clause
#include "../jumps.h"

#include <string.h>

#define X15 15
#define BR_X15 0xd61f01e0

static size_t ucx(uint8_t *out, uintptr_t from, uintptr_t to)
{
	/* ldr x15, the address behind the branch */
	const uint32_t code[] = { 0x58000040 | X15, BR_X15, (uint32_t)to, (uint32_t)(to >> 32) };

	memcpy(out, code, sizeof(code));
	return sizeof(code);
}

/* movz and three movk, from the top down. */
static size_t open_mpi(uint8_t *out, uintptr_t from, uintptr_t to)
{
	uint32_t code[5] = { [4] = BR_X15 };

	for (uint32_t part = 0; part < 4; part++)
		code[3 - part] = (part == 3 ? 0xd2800000 : 0xf2800000) | part << 21 |
				 (uint32_t)(to >> 16 * part & 0xffff) << 5 | X15;
	memcpy(out, code, sizeof(code));
	return sizeof(code);
}

const struct foreign_jump foreign_jumps[] = {
	{ "ucx", ucx },
	{ "open-mpi", open_mpi },
	{ NULL },
};
