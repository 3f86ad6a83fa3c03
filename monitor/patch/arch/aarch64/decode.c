// SPDX-License-Identifier: BSD-2-Clause
/* Few classes of A64 instruction depend on their place. Any other word may be copied as it is. */
#include "patch/internal.h"

#include "a64.h"

#define ADRP_PAGE 4096UL /* whatever the size of the kernel's pages */

static uintptr_t extend(uint32_t value, unsigned int width)
{
	uintptr_t sign = 1UL << (width - 1);

	return (value ^ sign) - sign;
}

static void aim(struct mm_instruction *instruction, uintptr_t address, uint32_t word,
		unsigned int lowest, unsigned int width)
{
	instruction->is_relative = true;
	instruction->target = address + extend(a64_field(word, lowest, width), width) * A64_SIZE;
}

static void decode_address(struct mm_instruction *instruction, uintptr_t address, uint32_t word)
{
	uintptr_t distance = extend(a64_field(word, 5, 19) << 2 | a64_field(word, 29, 2), 21);

	instruction->is_relative = true;
	instruction->target = a64_field(word, 31, 1) ? (address / ADRP_PAGE + distance) * ADRP_PAGE
						     : address + distance;
}

/* br, blr, ret and their forms with pointer authentication. */
static enum mm_flow register_branch(uint32_t word)
{
	switch (a64_field(word, 21, 3)) {
	case 0:
		return MM_JUMPS_ANYWHERE;
	case 1:
		return MM_CALLS;
	default:
		return MM_STOPS;
	}
}

/* movprfx, and the three steps of a memory copy or set, belong with the word that follows. */
static bool is_part_of_sequence(uint32_t word)
{
	return (word & 0xfffffc00) == 0x0420bc00 || (word & 0xff3ee000) == 0x04102000 ||
	       (word & 0x3b200c00) == 0x19000400;
}

/* Armv9.5 can sign a return address with the instruction's own: autiasppc, paciasppc, pacibsppc. */
static bool signs_with_place(uint32_t word)
{
	return (word & 0xffc0001f) == 0xf380001f || (word & 0xfffffbff) == 0xdac1a3fe;
}

/* Only what a prologue is made of is known to spare x0, x1 and x2. */
static bool changes_arguments(uint32_t word)
{
	bool computes = a64_field(word, 26, 3) == 4 || a64_field(word, 25, 3) == 5;
	bool loads_or_stores = (word & 0x3b000000) == 0x39000000; /* at an unsigned offset */
	bool pushes = (word & 0x3a4003e0) == 0x280003e0; /* stp to the stack */

	if (pushes || word == A64_NOP || a64_is_landing_pad(word))
		return false;
	return !(computes || loads_or_stores) || a64_register(word) <= 2;
}

bool mm_decode(const uint8_t *code, size_t available, uintptr_t address,
	       struct mm_instruction *instruction)
{
	uint32_t word;

	if (available < A64_SIZE || address % A64_SIZE)
		return false;
	word = a64_word(code);
	*instruction = (struct mm_instruction){ .size = A64_SIZE,
						.is_nop = word == A64_NOP,
						.movable = true,
						.changes_arguments = changes_arguments(word) };
	if ((word & 0x7c000000) == A64_B) {
		instruction->flow = a64_is_b(word) ? MM_JUMPS : MM_CALLS;
		aim(instruction, address, word, 0, 26);
	} else if (a64_condition_width(word)) {
		instruction->flow = MM_MAY_JUMP;
		aim(instruction, address, word, 5, a64_condition_width(word));
	} else if (a64_is_address(word)) {
		decode_address(instruction, address, word);
	} else if (a64_is_literal(word)) {
		aim(instruction, address, word, 5, 19);
		/* Not prfm, and not a load that has no register in which to build its address. */
		instruction->movable =
			a64_field(word, 30, 2) != 3 &&
			(a64_literal_is_vector(word) || a64_register(word) != A64_ZERO_REGISTER);
	} else if ((word & 0xfe000000) == 0xd6000000) {
		instruction->flow = register_branch(word);
	} else if (word == A64_SVC) {
		instruction->flow = MM_SYSCALL;
	} else if (a64_is_svc(word)) {
		instruction->flow = MM_ODD_SYSCALL;
		instruction->movable = false;
	} else if (!(word >> 16) || (a64_field(word, 26, 3) == 5 && !a64_is_system(word))) {
		/* udf, a trap, or a branch that is newer than this code. */
		instruction->flow = MM_STOPS;
		instruction->movable = false;
	}
	/* Indirect branches expect a landing pad in its place. */
	if (instruction->flow == MM_CALLS || a64_is_landing_pad(word) ||
	    is_part_of_sequence(word) || signs_with_place(word))
		instruction->movable = false;
	return true;
}

bool mm_decode_flow(const uint8_t *code, size_t available, uintptr_t address,
		    struct mm_instruction *instruction)
{
	return mm_decode(code, available, address, instruction);
}
