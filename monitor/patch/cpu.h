/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of the patcher that each CPU's folder provides, besides the decoder. */
#pragma once

#include "patch.h"

#define MM_MAX_STUB 256
#define MM_MAX_JUMP 8

/* plan.c and emit.c are pure, so any machine can test them. */

/* How far a jump, and so a stub, can be from the instruction that it replaces. */
extern const size_t mm_cpu_reach;

/* Chooses the instructions to replace. Returns NULL, or why that cannot be done safely. */
const char *mm_cpu_plan(const struct mm_function *function, enum mm_point point,
			struct mm_plan *plan);

/* Where another patcher's jump at the start of this code leads, or 0. */
uintptr_t mm_cpu_follow(const uint8_t *code, size_t size, uintptr_t address);

/*
 * Writes the stub for a site, as it must read at the address `at`, and the jump to it.
 * Return their sizes; 0 if something is out of reach from there.
 */
size_t mm_cpu_stub(uint8_t out[MM_MAX_STUB], uintptr_t at, const struct mm_function *function,
		   const struct mm_site *site, enum mm_point point, mm_handler *handler);
size_t mm_cpu_jump(uint8_t out[MM_MAX_JUMP], uintptr_t from, uintptr_t to);

/* gate.S: a stub calls this, and it calls the handler. Not for C to call. */
void mm_gate(void);

/* The rest works on the running program. */

/* The protection that the pages around this code have, and must get back after being written. */
int mm_cpu_protection(uintptr_t code, struct mm_range pages);

/*
 * Stores a jump in a writable page so that no thread runs half of it. `sync` makes every thread
 * fetch code anew. Only a site at an entry can fail, for lack of memory; it is then unchanged.
 */
bool mm_cpu_store(uint8_t *where, const uint8_t *jump, int protection, void (*sync)(void));

/* Gives back the memory that decoding took. */
void mm_cpu_rest(void);

/* Whether a relocation of this type fills a slot of the global offset table with a symbol. */
bool mm_cpu_is_got_slot(unsigned long type);
