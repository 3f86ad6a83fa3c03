// SPDX-License-Identifier: BSD-2-Clause
/* Writes stubs and the branches to them. */
#include "a64.h"
#include "patch/internal.h"

/* Every stub has the same size, with the addresses that it loads at its end. */
#define CODE_SIZE 64
enum slot { HANDLER, GATE, OPERAND, SLOTS };

#define X16 16
#define X17 17
#define POP_SCRATCH 0xa8c247f0 /* ldp x16, x17, [sp], #32 */

struct emitter {
	uint8_t *out;
	uintptr_t base;
	size_t size;
	bool failed;
};

static void put(struct emitter *e, uint32_t word)
{
	memcpy(e->out + e->size, &word, sizeof(word));
	e->size += sizeof(word);
}

static void put_branch(struct emitter *e, uintptr_t target)
{
	uintptr_t distance = target - (e->base + e->size);

	e->failed |= distance + mm_cpu_reach >= 2 * mm_cpu_reach;
	put(e, A64_B | a64_field((uint32_t)distance, 2, 26));
}

static void put_constant(struct emitter *e, uint32_t reg, enum slot slot, uintptr_t value)
{
	size_t at = CODE_SIZE + slot * sizeof(value);

	memcpy(e->out + at, &value, sizeof(value));
	put(e, A64_LDR_LITERAL | (uint32_t)((at - e->size) / A64_SIZE) << 5 | reg);
}

/* The value is loaded anew each time, as it may be a variable. */
static void put_load(struct emitter *e, uint32_t word, uintptr_t target)
{
	static const uint32_t general[] = { 0xb9400000, 0xf9400000, 0xb9800000 }; /* w, x, ldrsw */
	static const uint32_t vector[] = { 0xbd400000, 0xfd400000, 0x3dc00000 }; /* s, d, q */
	uint32_t reg = a64_register(word), kind = a64_field(word, 30, 2);

	if (!a64_literal_is_vector(word)) {
		put_constant(e, reg, OPERAND, target);
		put(e, general[kind] | reg << 5 | reg);
		return;
	}
	put(e, 0xf81f0ff0); /* str x16, [sp, #-16]! */
	put_constant(e, X16, OPERAND, target);
	put(e, vector[kind] | X16 << 5 | reg);
	put(e, 0xf84107f0); /* ldr x16, [sp], #16 */
}

/* Runs the displaced instruction, and goes where it would have gone. */
static void put_moved(struct emitter *e, uint32_t word, uintptr_t target, uintptr_t resume)
{
	unsigned int width = a64_condition_width(word);

	if (width) {
		/* These reach 1 MiB at most, so the condition picks one of two branches. */
		put(e, (word & ~(((1U << width) - 1) << 5)) | 2 << 5);
		put_branch(e, resume);
	}
	if (width || a64_is_b(word)) {
		put_branch(e, target);
		return;
	}
	if (a64_is_address(word))
		put_constant(e, a64_register(word), OPERAND, target);
	else if (a64_is_literal(word))
		put_load(e, word, target);
	else
		put(e, word);
	put_branch(e, resume);
}

size_t mm_cpu_stub(uint8_t out[MM_MAX_STUB], uintptr_t at, const struct mm_function *function,
		   const struct mm_site *site, enum mm_point point, mm_handler *handler)
{
	const size_t size = CODE_SIZE + SLOTS * sizeof(uintptr_t);
	uintptr_t resume = function->address + site->resume;
	struct emitter e = { .out = out, .base = at };
	struct mm_instruction moved;

	if (!mm_flow_decode(function, site->start, &moved))
		return 0;
	memset(out, 0, size);
	/* No register is free in the middle of a function, and x30 may be signed. */
	put(&e, 0xa9be47f0); /* stp x16, x17, [sp, #-32]! */
	put(&e, 0xf9000bfe); /* str x30, [sp, #16] */
	put_constant(&e, X17, HANDLER, (uintptr_t)handler);
	put_constant(&e, X16, GATE, (uintptr_t)mm_gate);
	put(&e, 0xd63f0200); /* blr x16 */
	put(&e, 0xf9400bfe); /* ldr x30, [sp, #16] */
	if (point == MM_AT_SYSCALLS) {
		put(&e, 0x34000070); /* cbz w16, past the next two: the call is yet to be made */
		put(&e, POP_SCRATCH);
		put_branch(&e, resume);
	}
	put(&e, POP_SCRATCH);
	put_moved(&e, a64_word(function->original + site->start), moved.target, resume);
	return e.failed ? 0 : size;
}

size_t mm_cpu_jump(uint8_t out[MM_MAX_JUMP], uintptr_t from, uintptr_t to)
{
	struct emitter e = { .out = out, .base = from };

	put_branch(&e, to);
	return e.failed ? 0 : e.size;
}
