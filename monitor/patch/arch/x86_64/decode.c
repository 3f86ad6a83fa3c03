// SPDX-License-Identifier: BSD-2-Clause
#include "patch/internal.h"

#include <Zydis/Zydis.h>

/* By the mnemonic, since Zydis's minimal mode promises no category. */
static enum mm_flow flow_of(const ZydisDecodedInstruction *decoded, bool direct)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_SYSCALL:
		return MM_SYSCALL;
	case ZYDIS_MNEMONIC_SYSENTER:
		return MM_ODD_SYSCALL;
	case ZYDIS_MNEMONIC_INT:
		return decoded->raw.imm[0].value.u == 0x80 ? MM_ODD_SYSCALL : MM_STOPS;
	case ZYDIS_MNEMONIC_JMP:
		return direct ? MM_JUMPS : MM_JUMPS_ANYWHERE;
	case ZYDIS_MNEMONIC_CALL:
		return MM_CALLS;
	case ZYDIS_MNEMONIC_RET:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return MM_STOPS;
	default:
		return direct ? MM_MAY_JUMP : MM_GOES_ON;
	}
}

static bool writes_argument(const ZydisDecodedOperand *operand)
{
	ZydisRegister whole;

	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return false;
	whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
	return whole == ZYDIS_REGISTER_RDI || whole == ZYDIS_REGISTER_RSI ||
	       whole == ZYDIS_REGISTER_RDX;
}

bool mm_decode(const uint8_t *code, size_t available, uintptr_t address,
	       struct mm_instruction *instruction)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;
	uintptr_t next;
	bool direct;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, available, &decoded, operands)))
		return false;
	next = address + decoded.length;
	direct = decoded.raw.imm[0].is_relative;
	*instruction = (struct mm_instruction){
		.size = decoded.length,
		.flow = flow_of(&decoded, direct),
		.is_nop = decoded.mnemonic == ZYDIS_MNEMONIC_NOP,
		.is_relative = decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE,
	};
	for (size_t i = 0; i < decoded.operand_count; i++)
		instruction->changes_arguments |= writes_argument(&operands[i]);
	if (direct) {
		instruction->target = next + (uintptr_t)decoded.raw.imm[0].value.s;
		if (decoded.raw.imm[0].size == 32)
			instruction->offset_at = decoded.raw.imm[0].offset;
	} else if (instruction->is_relative) {
		instruction->target = next + (uintptr_t)decoded.raw.disp.value;
		/* With an address-size prefix the sum is cut to 32 bits. */
		if (decoded.address_width == 64)
			instruction->offset_at = decoded.raw.disp.offset;
	}
	instruction->movable = instruction->flow != MM_CALLS &&
			       (!instruction->is_relative || instruction->offset_at);
	/* CPUs differ on 16-bit branches. */
	if (direct && ((decoded.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) ||
		       decoded.mnemonic == ZYDIS_MNEMONIC_XBEGIN))
		instruction->movable = false;
	return true;
}

bool mm_decode_flow(const uint8_t *code, size_t available, uintptr_t address,
		    struct mm_instruction *instruction)
{
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;
	bool direct;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, available, &decoded)))
		return false;
	direct = decoded.raw.imm[0].is_relative;
	*instruction = (struct mm_instruction){
		.size = decoded.length,
		.flow = flow_of(&decoded, direct),
		.is_nop = decoded.mnemonic == ZYDIS_MNEMONIC_NOP,
		.target = direct ? address + decoded.length + decoded.raw.imm[0].value.u : 0,
	};
	return true;
}
