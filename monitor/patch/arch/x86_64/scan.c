// SPDX-License-Identifier: BSD-2-Clause
/* What the code scan needs to know of x86-64. Registers have their numbers in the encoding. */
#include <Zydis/Zydis.h>
#include <string.h>

#include "patch/internal.h"

enum { RAX, RCX, RDX, RSI = 6, RDI, R8, R9, R11 = 11, NOT_GENERAL = 16 };

#define FARTHEST_FIELD (1L << 24) /* from a base register, in a plausible instruction */

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t words2 __attribute__((vector_size(16)));

struct decoded {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

const struct mm_cpu_traits mm_cpu = {
	.machine = EM_X86_64,
	.alignment = 1,
	.longest = ZYDIS_MAX_INSTRUCTION_LENGTH,
	.syscall_size = MM_X86_SYSCALL_SIZE,
	.number_register = RAX,
	.argument_registers = 1 << RDI | 1 << RSI | 1 << RDX | 1 << RCX | 1 << R8 | 1 << R9,
};

/* syscall, sysenter or int $0x80; for two bytes, or for two vectors of them. */
#define IS_SYSCALL(a, b) \
	((((a) == 0x0f) & (((b) == 0x05) | ((b) == 0x34))) | (((a) == 0xcd) & ((b) == 0x80)))

static words2 matches(const uint8_t *code)
{
	return (words2)IS_SYSCALL(*(const bytes16 *)code, *(const bytes16 *)(code + 1));
}

size_t mm_cpu_find_syscall(const uint8_t *code, size_t size)
{
	size_t at = 0;

	for (; at + 2 * sizeof(bytes16) < size; at += 2 * sizeof(bytes16)) {
		words2 found = matches(code + at) | matches(code + at + sizeof(bytes16));

		if (found[0] | found[1])
			break;
	}
	for (; at + 1 < size; at++)
		if (IS_SYSCALL(code[at], code[at + 1]))
			return at;
	return size;
}

/* Both encodings of mov $N. Without the prefix, r8 to r15 read as the first eight. */
long mm_cpu_small_constant(const uint8_t *code, size_t available, unsigned int *reg)
{
	size_t at = available > 1 && code[0] == 0xc7 ? 1 : 0;
	uint32_t constant;

	if (available < at + 1 + sizeof(constant) || (code[at] & 0xf8) != (at ? 0xc0 : 0xb8))
		return -1;
	*reg = code[at] & 7;
	memcpy(&constant, code + at + 1, sizeof(constant));
	return constant < 512 ? (long)constant : -1;
}

uintptr_t mm_cpu_branch_target(const uint8_t *code, size_t available, uintptr_t address)
{
	size_t at = available > 1 && code[0] == 0x0f && (code[1] & 0xf0) == 0x80 ? 2 : 1;
	int32_t distance;

	if (available > 1 && (code[0] == 0xeb || (code[0] & 0xf0) == 0x70))
		return address + 2 + (uintptr_t)(int8_t)code[1];
	if (available < at + sizeof(distance) || (at == 1 && (code[0] & 0xfe) != 0xe8))
		return 0;
	memcpy(&distance, code + at, sizeof(distance));
	return address + at + sizeof(distance) + (uintptr_t)distance;
}

/* lea, relative to the next instruction */
bool mm_cpu_may_take_address(const uint8_t *code, size_t available, uintptr_t address,
			     uintptr_t target)
{
	int32_t distance;

	if (available < 2 + sizeof(distance) || code[0] != 0x8d || (code[1] & 0xc7) != 0x05)
		return false;
	memcpy(&distance, code + 2, sizeof(distance));
	return address + 2 + sizeof(distance) + (uintptr_t)distance == target;
}

static bool decode(const uint8_t *code, size_t available, struct decoded *out)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, available, &out->instruction,
						   out->operands));
}

bool mm_cpu_is_implausible(const uint8_t *code, size_t available)
{
	/* Moves of segment registers and absolute addresses, enter, far returns, int, xlat, cli. */
	static const uint8_t opcodes[] = { 0x8c, 0x8e, 0xa0, 0xa1, 0xa2, 0xa3, 0xc2, 0xc8,
					   0xca, 0xcb, 0xcf, 0xd7, 0xf1, 0xfa, 0xfb };
	const ZydisDecodedInstruction *instruction;
	struct decoded decoded;

	if (!decode(code, available, &decoded))
		return true;
	instruction = &decoded.instruction;
	if (instruction->mnemonic == ZYDIS_MNEMONIC_HLT)
		return false;
	if (instruction->mnemonic == ZYDIS_MNEMONIC_INT)
		return instruction->raw.imm[0].value.u != 0x80;
	return (instruction->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) ||
	       instruction->meta.category == ZYDIS_CATEGORY_IO ||
	       instruction->meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
	       instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	       (instruction->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
		memchr(opcodes, instruction->opcode, sizeof(opcodes))) ||
	       (instruction->raw.modrm.mod == 2 && (instruction->raw.disp.value > FARTHEST_FIELD ||
						    instruction->raw.disp.value < -FARTHEST_FIELD));
}

static unsigned int register_of(const ZydisDecodedOperand *operand)
{
	ZydisRegister whole;

	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return NOT_GENERAL;
	whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? whole - ZYDIS_REGISTER_RAX
		       : NOT_GENERAL;
}

/* Callees and the kernel return their results in registers that no operand names. */
static bool writes(const struct decoded *decoded, unsigned int reg)
{
	switch (decoded->instruction.meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return reg == RAX || reg == RDX;
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return reg == RAX || reg == RCX || reg == R11;
	default:
		break;
	}
	for (size_t i = 0; i < decoded->instruction.operand_count; i++)
		if ((decoded->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    register_of(&decoded->operands[i]) == reg)
			return true;
	return false;
}

struct mm_value mm_cpu_value(const uint8_t *code, size_t available, unsigned int reg)
{
	const struct mm_value unknown = { 0 };
	struct decoded decoded;
	ZydisMnemonic mnemonic;
	unsigned int source;

	if (!decode(code, available, &decoded))
		return unknown;
	if (!writes(&decoded, reg))
		return (struct mm_value){ .registers = 1U << reg };
	if (decoded.instruction.operand_count_visible != 2 || decoded.operands[0].size < 32 ||
	    register_of(&decoded.operands[0]) != reg)
		return unknown;
	mnemonic = decoded.instruction.mnemonic;
	source = register_of(&decoded.operands[1]);
	if (mnemonic == ZYDIS_MNEMONIC_MOV &&
	    decoded.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (struct mm_value){ .is_constant = true,
					  .constant = (uint32_t)decoded.operands[1].imm.value.u };
	if (source == NOT_GENERAL)
		return unknown;
	if (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_SUB)
		return (struct mm_value){ .is_constant = source == reg };
	if (mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVSXD)
		return (struct mm_value){ .registers = 1U << source };
	if (decoded.instruction.meta.category == ZYDIS_CATEGORY_CMOV)
		return (struct mm_value){ .registers = 1U << source | 1U << reg };
	return unknown;
}
