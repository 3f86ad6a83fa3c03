// SPDX-License-Identifier: BSD-2-Clause
/* Writes to a program while its threads run. */
#include <string.h>
#include <sys/mman.h>

#include "patch/internal.h"

#define FETCH_BLOCK 16

int mm_cpu_protection(uintptr_t code, struct mm_range pages)
{
	return PROT_READ | PROT_EXEC;
}

/* One aligned store, which no CPU or emulator splits. Returns false if the bytes span two words. */
static __attribute__((no_sanitize_thread)) bool store_word(uint8_t *where, const uint8_t *bytes,
							   size_t size)
{
	size_t skew = (uintptr_t)where % sizeof(uint64_t);
	volatile uint64_t *word = (void *)(where - skew);
	uint64_t value = *word;

	if (skew + size > sizeof(value))
		return false;
	memcpy((uint8_t *)&value + skew, bytes, size);
	*word = value;
	return true;
}

static void store_pair(uint8_t *where, const uint8_t *bytes)
{
	uint16_t pair = (uint16_t)(bytes[0] | bytes[1] << 8);

	if (!store_word(where, bytes, sizeof(pair)))
		__asm__ volatile("movw %1, %0"
				 : "=m"(*(uint8_t(*)[2])where)
				 : "r"(pair)
				 : "memory");
}

static __attribute__((no_sanitize_thread)) void store_bytes(volatile uint8_t *where,
							    const uint8_t *jump, size_t first)
{
	for (size_t i = first; i < MM_X86_JUMP_SIZE; i++)
		where[i] = jump[i];
}

/* mm_cpu_store() changes the first two bytes at once, so the CPU must fetch them together. */
bool mm_cpu_can_store(const uint8_t *where)
{
	return (uintptr_t)where % FETCH_BLOCK != FETCH_BLOCK - 1;
}

void mm_cpu_store(uint8_t *where, const uint8_t *jump, void (*sync)(void))
{
	static const uint8_t spin[] = { 0xeb, 0xfe };

	if (!store_word(where, jump, MM_X86_JUMP_SIZE)) {
		/* A jump to itself holds arriving threads while the rest changes. */
		store_pair(where, spin);
		sync();
		store_bytes(where, jump, sizeof(spin));
		sync();
		store_pair(where, jump);
	}
	/*
	 * QEMU drops its translation of code just before a store to it, so another CPU can
	 * translate the old bytes again and keep them. Storing the same bytes once more drops that
	 * one too.
	 */
	sync();
	store_bytes(where, jump, 0);
}
