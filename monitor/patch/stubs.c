// SPDX-License-Identifier: BSD-2-Clause
/* Allocates executable memory for stubs, within a jump's reach of the patched code. */
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

#define ALIGNMENT 16
#define TRIES 256
#define LOWEST (1UL << 20)

/* What is left of the page that is being filled. */
static struct mm_range room;

/* Allows half the reach, so that the stub also reaches what the displaced instruction refers to. */
static bool is_near(uintptr_t a, uintptr_t b)
{
	return mm_max(a, b) - mm_min(a, b) < mm_cpu_reach / 2;
}

/* mmap() gets the address only as a hint, so it replaces nothing. */
static bool map_at(uintptr_t hint, uintptr_t near)
{
	long page = mm_mmap(hint & ~(mm_page_size - 1), mm_page_size, PROT_READ | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (mm_failed(page))
		return false;
	if (!is_near((uintptr_t)page, near)) {
		mm_syscall(SYS_munmap, page, mm_page_size);
		return false;
	}
	room = mm_pages((uintptr_t)page, 1);
	return true;
}

uintptr_t mm_stubs_reserve(uintptr_t near)
{
	const size_t stride = mm_cpu_reach / 2 / TRIES;

	if ((mm_range_len(room) >= MM_MAX_STUB && is_near(room.start, near)) || map_at(0, near))
		return room.start;
	for (size_t step = stride; step < mm_cpu_reach / 2; step += stride)
		if ((near > step + LOWEST && map_at(near - step, near)) ||
		    map_at(near + step, near))
			return room.start;
	return 0;
}

int mm_stubs_commit(uintptr_t at, const uint8_t *stub, size_t size)
{
	uintptr_t page = mm_pages(at, 1).start;
	/* Earlier stubs on the page are in use, so it stays executable. */
	long ret = mm_syscall(SYS_mprotect, page, mm_page_size, PROT_READ | PROT_WRITE | PROT_EXEC);

	if (ret)
		return (int)ret;
	memcpy((void *)at, stub, size);
	__builtin___clear_cache((char *)at, (char *)at + size);
	mm_tools_code_changed((void *)at, size);
	room.start = mm_range_round(at, size, ALIGNMENT).end;
	mm_syscall(SYS_mprotect, page, mm_page_size, PROT_READ | PROT_EXEC);
	return 0;
}
