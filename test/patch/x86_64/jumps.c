// SPDX-License-Identifier: BSD-2-Clause
#include "../jumps.h"

#include <string.h>

static size_t ucx_far(uint8_t *out, uintptr_t from, uintptr_t to)
{
	uint8_t code[12] = { 0x48, 0xb8, [10] = 0xff, 0xe0 }; /* movabs $to, %rax; jmp *%rax */

	memcpy(code + 2, &to, sizeof(to));
	memcpy(out, code, sizeof(code));
	return sizeof(code);
}

static size_t ucx_near(uint8_t *out, uintptr_t from, uintptr_t to)
{
	uint32_t distance = (uint32_t)(to - from - 5);

	out[0] = 0xe9;
	memcpy(out + 1, &distance, sizeof(distance));
	return 5;
}

static size_t open_mpi(uint8_t *out, uintptr_t from, uintptr_t to)
{
	uint8_t code[13] = { 0x49, 0xbb, [10] = 0x41, 0xff, 0xe3 }; /* the same with %r11 */

	memcpy(code + 2, &to, sizeof(to));
	memcpy(out, code, sizeof(code));
	return sizeof(code);
}

const struct foreign_jump foreign_jumps[] = {
	{ "ucx-far", ucx_far },
	{ "ucx-near", ucx_near },
	{ "open-mpi", open_mpi },
	{ NULL },
};
