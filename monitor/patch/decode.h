/* SPDX-License-Identifier: BSD-2-Clause */
/* One instruction, with what the patcher needs to know of it. Each CPU's folder has a decoder. */
#pragma once

#include "base/base.h"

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
	bool movable; /* never a call: an exception could not unwind through the stub */
	bool is_relative;
	uintptr_t target; /* of a relative branch or operand */
	bool changes_arguments; /* may write a register of the first three */
	size_t offset_at; /* x86-64: where the 32-bit distance to the target is; 0 if shorter */
};

bool mm_decode(const uint8_t *code, size_t available, uintptr_t address,
	       struct mm_instruction *instruction);
