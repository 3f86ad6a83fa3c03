// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the instruction that gives way to a jump, and reads other patchers' jumps. */
#include <string.h>

#include "decode.h"
#include "patch/cpu.h"

/* The most that a stub runs in the function's stead. */
#define MAX_RUN 64
#define FETCH_BLOCK 16

const size_t mm_cpu_reach = 1UL << 31;

static bool decode_at(const struct mm_function *function, size_t at, struct mm_instruction *out)
{
	return at < function->size &&
	       mm_decode(function->original + at, function->size - at, function->address + at, out);
}

/* mm_cpu_store() changes the first two bytes at once, so they must be fetched together. */
static bool can_hold_jump(const struct mm_function *function, size_t at,
			  const struct mm_instruction *instruction)
{
	return instruction->size >= MM_JUMP_SIZE && instruction->movable &&
	       (function->address + at) % FETCH_BLOCK != FETCH_BLOCK - 1;
}

/* Checks that no branch of the function lands in the offsets from `first` to `last`. */
static const char *check_branches(const struct mm_function *function, size_t first, size_t last,
				  bool tables_matter)
{
	struct mm_instruction instruction;

	for (size_t at = 0; at < function->size; at += instruction.size) {
		size_t target;

		if (!decode_at(function, at, &instruction))
			return "it holds bytes that are no instruction";
		if (instruction.flow == MM_JUMPS_ANYWHERE && tables_matter)
			return "it has a jump whose target is unknown";
		target = instruction.target - function->address;
		if (instruction.is_relative && target >= first && target <= last)
			return "a branch leads into the code that would move";
	}
	return NULL;
}

static const char *plan_entry(const struct mm_function *function, struct mm_plan *plan)
{
	struct mm_instruction instruction;

	for (size_t at = 0; at < MAX_RUN && decode_at(function, at, &instruction);
	     at += instruction.size) {
		if (can_hold_jump(function, at, &instruction)) {
			plan->sites[plan->count++] = (struct mm_site){ at, at + instruction.size };
			/* A loop back to the site would report the call again, with other values.
			 */
			return check_branches(function, 1, at + instruction.size - 1, false);
		}
		if (instruction.flow != MM_GOES_ON || instruction.changes_arguments)
			break;
	}
	return "it does not begin with an instruction that a jump can replace";
}

static const char *plan_syscalls(const struct mm_function *function, struct mm_plan *plan)
{
	struct mm_instruction instruction;
	size_t candidate = SIZE_MAX;

	for (size_t at = 0; at < function->size; at += instruction.size) {
		const char *why;

		if (!decode_at(function, at, &instruction))
			return "it holds bytes that are no instruction";
		if (instruction.flow == MM_SYSCALL) {
			if (candidate == SIZE_MAX || at - candidate > MAX_RUN)
				return "no instruction before its system call can hold a jump";
			if (plan->count == MM_MAX_SITES)
				return "it makes too many system calls";
			why = check_branches(function, candidate + 1, at, true);
			if (why)
				return why;
			plan->sites[plan->count++] = (struct mm_site){ candidate, at };
		}
		if (instruction.flow != MM_GOES_ON || !instruction.movable)
			candidate = SIZE_MAX;
		else if (can_hold_jump(function, at, &instruction))
			candidate = at;
	}
	return plan->count ? NULL : "it makes no system call of its own";
}

const char *mm_cpu_plan(const struct mm_function *function, enum mm_point point,
			struct mm_plan *plan)
{
	plan->count = 0;
	return point == MM_AT_ENTRY ? plan_entry(function, plan) : plan_syscalls(function, plan);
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

int mm_cpu_protection(uintptr_t code)
{
	return 0;
}
