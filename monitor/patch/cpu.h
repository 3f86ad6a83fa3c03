/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of the patcher that each CPU's folder provides. All of it is pure but mm_cpu_store(). */
#pragma once

#include "patch.h"

#define MM_MAX_STUB 256
#define MM_MAX_JUMP 8

/* How far a jump, and so a stub, can be from the instruction that it replaces. */
extern const size_t mm_cpu_reach;

/* Chooses the instructions to replace. Returns NULL, or why that cannot be done safely. */
const char *mm_cpu_plan(const struct mm_function *function, enum mm_point point,
			struct mm_plan *plan);

/*
 * Writes the stub for a site, as it must read at the address `at`, and the jump to it.
 * Return their sizes; 0 if something is out of reach from there.
 */
size_t mm_cpu_stub(uint8_t out[MM_MAX_STUB], uintptr_t at, const struct mm_function *function,
		   const struct mm_site *site, enum mm_point point, mm_handler *handler);
size_t mm_cpu_jump(uint8_t out[MM_MAX_JUMP], uintptr_t from, uintptr_t to);

/* Stores a jump so that no thread runs half of it. `sync` makes every thread fetch code anew. */
void mm_cpu_store(uint8_t *where, const uint8_t *jump, void (*sync)(void));

/* Where another patcher's jump at the start of this code leads, or 0. */
uintptr_t mm_cpu_follow(const uint8_t *code, size_t size, uintptr_t address);

/* Page protection that code needs besides PROT_READ and PROT_EXEC. */
int mm_cpu_protection(uintptr_t code);
