/* SPDX-License-Identifier: BSD-2-Clause */
/* The A64 encodings that more than one file needs. Every instruction is a 32-bit word. */
#pragma once

#include <string.h>

#include "base/base.h"

#define A64_SIZE 4UL
#define A64_B 0x14000000U
#define A64_SVC 0xd4000001U /* svc #0 */
#define A64_NOP 0xd503201fU
#define A64_LDR_LITERAL 0x58000000U /* of an x register */
#define A64_ZERO_REGISTER 31

static inline uint32_t a64_word(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	return word;
}

static inline uint32_t a64_field(uint32_t word, unsigned int lowest, unsigned int width)
{
	return word >> lowest & ((1U << width) - 1);
}

/* The register that an instruction loads or tests. */
static inline uint32_t a64_register(uint32_t word)
{
	return a64_field(word, 0, 5);
}

static inline bool a64_is_b(uint32_t word)
{
	return (word & 0xfc000000) == A64_B;
}

static inline bool a64_is_brk(uint32_t word)
{
	return (word & 0xffe0001f) == 0xd4200000;
}

/* With any immediate: Linux ignores it. */
static inline bool a64_is_svc(uint32_t word)
{
	return (word & 0xffe0001f) == A64_SVC;
}

/* Hints, barriers, mrs, msr and sys */
static inline bool a64_is_system(uint32_t word)
{
	return (word & 0xffc00000) == 0xd5000000;
}

/* adr and adrp */
static inline bool a64_is_address(uint32_t word)
{
	return (word & 0x1f000000) == 0x10000000;
}

/* ldr, ldrsw and prfm of a label */
static inline bool a64_is_literal(uint32_t word)
{
	return (word & 0x3b000000) == 0x18000000;
}

static inline bool a64_literal_is_vector(uint32_t word)
{
	return a64_field(word, 26, 1);
}

/* The width of the distance in a conditional branch: b.cond, cbz, cbnz, tbz, tbnz. Else 0. */
static inline unsigned int a64_condition_width(uint32_t word)
{
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
		return 19;
	return (word & 0x7e000000) == 0x36000000 ? 14 : 0;
}

/* Where BTI lets an indirect branch land: bti, paciasp and pacibsp. */
static inline bool a64_is_landing_pad(uint32_t word)
{
	return (word & 0xffffff3f) == 0xd503241f || (word & 0xffffffbf) == 0xd503233f;
}
