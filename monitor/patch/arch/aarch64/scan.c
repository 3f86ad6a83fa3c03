// SPDX-License-Identifier: BSD-2-Clause
/* What the code scan needs to know of A64. */
#include "a64.h"
#include "patch/internal.h"

enum { X0, X1, X8 = 8, X16 = 16, X17, X30 = 30 };

const struct mm_cpu_traits mm_cpu = {
	.machine = EM_AARCH64,
	.alignment = A64_SIZE,
	.longest = A64_SIZE,
	.syscall_size = A64_SIZE,
	.number_register = X8,
	.argument_registers = 0xff,
};

size_t mm_cpu_find_syscall(const uint8_t *code, size_t size)
{
	for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE)
		if (a64_is_svc(a64_word(code + at)))
			return at;
	return size;
}

/* movz, without a shift */
long mm_cpu_small_constant(const uint8_t *code, size_t available, unsigned int *reg)
{
	if (available < A64_SIZE || (a64_word(code) & 0x7fffc000) != 0x52800000)
		return -1;
	*reg = a64_register(a64_word(code));
	return a64_field(a64_word(code), 5, 9);
}

uintptr_t mm_cpu_branch_target(const uint8_t *code, size_t available, uintptr_t address)
{
	struct mm_instruction instruction;

	if (!mm_decode(code, available, address, &instruction) || instruction.flow == MM_GOES_ON)
		return 0;
	return instruction.target;
}

/* adr, adrp, or the add that gives what adrp has left out */
bool mm_cpu_may_take_address(const uint8_t *code, size_t available, uintptr_t address,
			     uintptr_t target)
{
	struct mm_instruction instruction;

	if (!mm_decode(code, available, address, &instruction))
		return false;
	if (a64_is_address(a64_word(code)))
		return instruction.target == target;
	return (a64_word(code) & 0xfffffc00) == (0x91000000 | (target & 0xfff) << 10);
}

/* Of the top-level groups of encodings, two are unallocated, and one has only udf and SME. */
bool mm_cpu_is_implausible(const uint8_t *code, size_t available)
{
	uint32_t word = a64_word(code), group = a64_field(word, 25, 4);

	return group == 1 || group == 3 || (group == 0 && word >> 16);
}

static uint32_t bit(uint32_t word, unsigned int lowest)
{
	return 1U << a64_field(word, lowest, 5);
}

/* The base register counts as written, also without write-back: it holds no call's number. */
static uint32_t written_by_transfer(uint32_t word)
{
	uint32_t first = a64_field(word, 26, 1) ? 0 : bit(word, 0), base = bit(word, 5);
	bool is_atomic = (word & 0x01200c00) == 0x00200000;

	if (a64_is_literal(word))
		return first;
	switch (a64_field(word, 27, 3)) {
	case 7: /* one register */
		return base | (a64_field(word, 22, 2) || is_atomic ? first : 0);
	case 5: /* a pair */
		return base | (first && a64_field(word, 22, 1) ? first | bit(word, 10) : 0);
	default: /* exclusives, compare and swap, and the rest */
		return base | first | bit(word, 10) | 3 * bit(word, 16);
	}
}

/* The general registers that an instruction may write, or for a call, return a result in. */
static uint32_t written_by(uint32_t word)
{
	const uint32_t linkage = 1U << X16 | 1U << X17 | 1U << X30;

	if ((word & 0xfc000000) == 0x94000000 || (word & 0xfee00000) == 0xd6200000) /* bl, blr */
		return 1U << X0 | 1U << X1 | linkage;
	if (a64_is_svc(word))
		return 1U << X0;
	if (a64_is_system(word)) /* mrs, or perhaps a hint that signs a pointer */
		return a64_field(word, 21, 1) ? bit(word, 0) : linkage;
	if (a64_field(word, 26, 3) == 5 || (word & 0x1fe00000) == 0x1a400000) /* branches, ccmp */
		return 0;
	return (word & 0x0a000000) == 0x08000000 ? written_by_transfer(word) : bit(word, 0);
}

static struct mm_value one_of(uint32_t registers)
{
	const uint32_t zero = 1U << A64_ZERO_REGISTER;

	return (struct mm_value){ .registers = registers & ~zero, .is_constant = registers & zero };
}

struct mm_value mm_cpu_value(const uint8_t *code, size_t available, unsigned int reg)
{
	uint32_t word = a64_word(code);

	if (!(written_by(word) >> reg & 1))
		return one_of(1U << reg);
	if ((word & 0x7fe00000) == 0x52800000) /* movz, without a shift */
		return (struct mm_value){ .is_constant = true, .constant = a64_field(word, 5, 16) };
	if ((word & 0x7fe0ffe0) == 0x2a0003e0) /* mov */
		return one_of(bit(word, 16));
	if ((word & 0xfffffc00) == 0x93407c00) /* sxtw */
		return one_of(bit(word, 5));
	if ((word & 0x7fe00c00) == 0x1a800000) /* csel */
		return one_of(bit(word, 5) | bit(word, 16));
	return (struct mm_value){ 0 };
}
