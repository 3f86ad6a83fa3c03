// SPDX-License-Identifier: BSD-2-Clause
/* Writes to a program while its threads run. */

#include "a64.h"
#include "patch/internal.h"

/* The architecture lets a branch replace only a few instructions under a running thread. */
__attribute__((no_sanitize_thread)) bool mm_cpu_can_store(const uint8_t *where)
{
	uint32_t word = *(const volatile uint32_t *)where;

	return word == A64_SVC || word == A64_NOP || a64_is_b(word);
}

/* No `sync`: cache maintenance reaches every CPU, and either word is a whole instruction. */
__attribute__((no_sanitize_thread)) void mm_cpu_store(uint8_t *where, const uint8_t *jump,
						      void (*sync)(void))
{
	*(volatile uint32_t *)where = a64_word(jump);
	__builtin___clear_cache((char *)where, (char *)where + A64_SIZE);
}
