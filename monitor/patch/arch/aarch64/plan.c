// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the instruction that a branch replaces, and reads other patchers' jumps. */
#include "a64.h"
#include "patch/internal.h"

#define WIDEST_LITERAL 16
#define UCX_JUMP_SIZE 16
#define LONGEST_JUMP 7 /* words: two landing pads, four moves and the branch */

const size_t mm_cpu_reach = 1UL << 27;

/* Constants may lie among the instructions, and one of them may read like a system call. */
static const char *choose(const struct mm_function *function, size_t start, struct mm_site *site)
{
	struct mm_instruction instruction;

	*site = (struct mm_site){ start, start + A64_SIZE };
	for (size_t at = 0; mm_flow_decode(function, at, &instruction); at += A64_SIZE)
		if (a64_is_literal(a64_word(function->original + at)) &&
		    function->address + start - instruction.target < WIDEST_LITERAL)
			return "it reads the instruction that would move as data";
	return NULL;
}

const char *mm_cpu_plan(const struct mm_function *function, enum mm_point point,
			struct mm_plan *plan)
{
	plan->count = 0;
	/* The architecture lets a branch replace an svc while other threads run it. */
	return point == MM_AT_ENTRY ? mm_flow_entry(function, choose, UCX_JUMP_SIZE, plan)
				    : mm_flow_syscalls(function, choose, plan);
}

/*
 * Open MPI and older UCX build the target with movz and movk; newer UCX loads it from behind the
 * br. That may lie past the end of a short function, where it is not read.
 */
uintptr_t mm_cpu_follow(const uint8_t *code, size_t size, uintptr_t address)
{
	uintptr_t registers[32] = { 0 };
	struct mm_instruction instruction;

	size = mm_min(size, LONGEST_JUMP * A64_SIZE);
	for (size_t at = 0; mm_decode(code + at, size - at, address + at, &instruction);
	     at += A64_SIZE) {
		uint32_t word = a64_word(code + at), shift = 16 * a64_field(word, 21, 2);
		uintptr_t *value = &registers[a64_register(word)];
		uintptr_t piece = (uintptr_t)a64_field(word, 5, 16) << shift;
		size_t literal = instruction.target - address;

		if (instruction.flow == MM_JUMPS)
			return instruction.target;
		if (instruction.flow == MM_JUMPS_ANYWHERE)
			return registers[a64_field(word, 5, 5)];
		if ((word & 0xff800000) == 0xd2800000) /* movz */
			*value = piece;
		else if ((word & 0xff800000) == 0xf2800000) /* movk */
			*value = (*value & ~(0xffffUL << shift)) | piece;
		else if ((word & 0xff000000) == A64_LDR_LITERAL && literal < size &&
			 size - literal >= sizeof(*value))
			memcpy(value, code + literal, sizeof(*value));
		else if (!a64_is_landing_pad(word))
			break;
	}
	return 0;
}
