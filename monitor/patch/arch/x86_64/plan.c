// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the instruction that a jump replaces, and reads other patchers' jumps. */
#include <string.h>

#include "patch/internal.h"

/* The most bytes of a function that move to a stub. */
#define MAX_RUN 64
#define UCX_JUMP_SIZE 12

const size_t mm_cpu_reach = 1UL << 31;

static bool can_hold_jump(const struct mm_instruction *instruction)
{
	return instruction->size >= MM_X86_JUMP_SIZE && instruction->movable;
}

static const char *in_place(const struct mm_function *function, size_t at, struct mm_site *site)
{
	struct mm_instruction instruction;

	if (!mm_flow_decode(function, at, &instruction) || !can_hold_jump(&instruction))
		return "the instruction cannot hold a jump";
	*site = (struct mm_site){ at, at + instruction.size };
	return NULL;
}

/* The last instruction that can hold a jump, and from which the code runs straight to the call. */
static const char *before_syscall(const struct mm_function *function, size_t call,
				  struct mm_site *site)
{
	struct mm_instruction instruction;

	if (!mm_flow_decode(function, call, &instruction) ||
	    instruction.size != MM_X86_SYSCALL_SIZE)
		return "its system call has a prefix";
	*site = (struct mm_site){ call, call };
	for (size_t at = 0; at < call && mm_flow_decode(function, at, &instruction);
	     at += instruction.size) {
		if (instruction.flow != MM_GOES_ON || !instruction.movable)
			site->start = call;
		else if (can_hold_jump(&instruction))
			site->start = at;
	}
	if (site->start == call || call - site->start > MAX_RUN)
		return "no instruction before its system call can hold a jump";
	return mm_flow_check(function, site->start + 1, call, true);
}

const char *mm_cpu_plan(const struct mm_function *function, enum mm_point point,
			struct mm_plan *plan)
{
	plan->count = 0;
	return point == MM_AT_ENTRY ? mm_flow_entry(function, in_place, UCX_JUMP_SIZE, plan)
				    : mm_flow_syscalls(function, before_syscall, plan);
}

uintptr_t mm_cpu_follow(const uint8_t *code, size_t size, uintptr_t address)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	struct mm_instruction instruction;
	uintptr_t target = 0;
	size_t at = size > sizeof(endbr64) && !memcmp(code, endbr64, sizeof(endbr64)) ? 4 : 0;

	if (!mm_decode(code + at, size - at, address + at, &instruction))
		return 0;
	if (instruction.flow == MM_JUMPS)
		return instruction.target;
	/* A far jump first moves its 64-bit target to a register. */
	if (instruction.size == 10 && (code[at] & 0xfe) == 0x48 && (code[at + 1] & 0xf8) == 0xb8)
		memcpy(&target, code + at + 2, sizeof(target));
	return target;
}
