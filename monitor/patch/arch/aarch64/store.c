// SPDX-License-Identifier: BSD-2-Clause
/* Writes to a program while its threads run. */
#include <elf.h>
#include <sys/mman.h>

#include "a64.h"
#include "patch/internal.h"

/* Of the few instructions that the architecture lets a branch replace under a running thread. */
static bool may_change_in_place(uint32_t word)
{
	return word == A64_SVC || word == A64_NOP || a64_is_b(word);
}

/*
 * Changing any other could make a thread run anything. So a changed copy takes the page's place:
 * the kernel does that with the address space locked, and a thread sees one page or the other.
 */
static __attribute__((no_sanitize_address)) bool swap_page(uint8_t *where, const uint8_t *jump,
							   int protection)
{
	uintptr_t page = mm_pages((uintptr_t)where, 1).start;
	char *copy = mm_map(mm_page_size);

	if (!copy)
		return false;
	/* Not memcpy(): the page may hold constants, with a sanitizer's red zones between them. */
	for (size_t at = 0; at < mm_page_size; at++)
		copy[at] = ((const volatile char *)page)[at];
	memcpy(copy + ((uintptr_t)where - page), jump, A64_SIZE);
	__builtin___clear_cache(copy, copy + mm_page_size);
	if (!mm_syscall(SYS_mprotect, copy, mm_page_size, protection) &&
	    !mm_failed(mm_syscall(SYS_mremap, copy, mm_page_size, mm_page_size,
				  MREMAP_MAYMOVE | MREMAP_FIXED, page)))
		return true;
	mm_syscall(SYS_munmap, copy, mm_page_size);
	return false;
}

/* No `sync`: cache maintenance reaches every CPU, and either word is a whole instruction. */
__attribute__((no_sanitize_thread)) bool mm_cpu_store(uint8_t *where, const uint8_t *jump,
						      int protection, void (*sync)(void))
{
	volatile uint32_t *word = (void *)where;

	if (may_change_in_place(*word))
		*word = a64_word(jump);
	else if (!swap_page(where, jump, protection))
		return false;
	__builtin___clear_cache((char *)where, (char *)where + A64_SIZE);
	return true;
}

void mm_cpu_rest(void)
{
}

bool mm_cpu_is_got_slot(unsigned long type)
{
	return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
}
