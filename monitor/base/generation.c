// SPDX-License-Identifier: BSD-2-Clause
#include "sys.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static struct mm_life unborn;
struct mm_life *_Atomic mm_life = &unborn;

int mm_life_init(void)
{
	struct mm_life *life = mm_map(mm_page_size);

	if (!life)
		return -ENOMEM;
	mm_life = life;
	return mm_syscall(SYS_madvise, life, mm_page_size, MADV_WIPEONFORK) ? -ENOSYS : 0;
}

void mm_life_begin(void)
{
	static uint32_t lives;

	mm_life->number = ++lives;
}

void mm_life_end(void)
{
	memset(mm_life, 0, sizeof(*mm_life));
}
