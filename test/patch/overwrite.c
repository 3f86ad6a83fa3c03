// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "jumps.h"
#include "memory.h"

void foreign_overwrite(const void *code, const void *bytes, size_t size)
{
	struct mm_range pages = mm_range_round((uintptr_t)code, size, PAGE);

	cr_assert(zero(int, mprotect((void *)pages.start, mm_range_len(pages), RW | PROT_EXEC)));
	memcpy((void *)code, bytes, size);
	__builtin___clear_cache((char *)code, (char *)code + size);
	cr_assert(zero(int,
		       mprotect((void *)pages.start, mm_range_len(pages), PROT_READ | PROT_EXEC)));
}
