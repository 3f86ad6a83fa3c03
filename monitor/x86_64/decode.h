/* SPDX-License-Identifier: BSD-2-Clause */
/* One x86-64 instruction, with what the patcher needs to know of it. */
#pragma once

#include "range.h"

#define MM_JUMP_SIZE 5

enum mm_flow {
	MM_GOES_ON,
	MM_SYSCALL,
	MM_JUMPS, /* to `target` */
	MM_MAY_JUMP, /* to `target` */
	MM_CALLS, /* `target`, or through a pointer */
	MM_JUMPS_ANYWHERE,
	MM_STOPS, /* returns or traps */
};

struct mm_instruction {
	size_t size;
	enum mm_flow flow;
	bool movable;
	bool changes_arguments; /* writes rdi, rsi or rdx */
	bool is_relative;
	uintptr_t target; /* of a relative branch or operand */
	size_t offset_at; /* where the 32-bit distance to the target is, or 0 if it is shorter */
};

bool mm_decode(const uint8_t *code, size_t available, uintptr_t address,
	       struct mm_instruction *instruction);
