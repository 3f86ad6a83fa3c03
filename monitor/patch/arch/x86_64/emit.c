// SPDX-License-Identifier: BSD-2-Clause
/* Writes stubs and the jumps to them. */
#include <string.h>

#include "patch/internal.h"

struct emitter {
	uint8_t *out;
	uintptr_t base;
	size_t size;
	bool failed;
};

static void put(struct emitter *e, const void *bytes, size_t size)
{
	memcpy(e->out + e->size, bytes, size);
	e->size += size;
}

#define PUT(e, ...) put(e, (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

/* Aims the distance at `field` of an instruction that ends at `end`. */
static void aim(struct emitter *e, size_t field, size_t end, uintptr_t target)
{
	int64_t distance = (int64_t)(target - (e->base + end));
	int32_t narrow = (int32_t)distance;

	e->failed |= narrow != distance;
	memcpy(e->out + field, &narrow, sizeof(narrow));
}

static void put_distance(struct emitter *e, uintptr_t target)
{
	e->size += sizeof(int32_t);
	aim(e, e->size - sizeof(int32_t), e->size, target);
}

static void put_jump(struct emitter *e, uintptr_t target)
{
	PUT(e, 0xe9);
	put_distance(e, target);
}

static void put_moved(struct emitter *e, const struct mm_function *function,
		      const struct mm_site *site)
{
	struct mm_instruction instruction;

	for (size_t at = site->start; at < site->resume; at += instruction.size) {
		size_t start = e->size;

		if (!mm_decode(function->original + at, site->resume - at, function->address + at,
			       &instruction)) {
			e->failed = true;
			return;
		}
		put(e, function->original + at, instruction.size);
		if (instruction.is_relative)
			aim(e, start + instruction.offset_at, e->size, instruction.target);
	}
}

/* The two addresses go in the stub's last 16 bytes; `links` says where they are referred to. */
static void put_call(struct emitter *e, bool keep_flags, size_t links[2])
{
	PUT(e, 0x48, 0x8d, 0x64, 0x24, 0x80); /* lea -128(%rsp), %rsp: past the red zone */
	if (keep_flags)
		PUT(e, 0x9c); /* pushfq */
	PUT(e, 0xff, 0x35, 0, 0, 0, 0); /* push handler(%rip) */
	links[0] = e->size;
	PUT(e, 0xff, 0x15, 0, 0, 0, 0); /* call *gate(%rip) */
	links[1] = e->size;
	PUT(e, 0x48, 0x8d, 0x64, 0x24, 0x08); /* lea 8(%rsp), %rsp */
	if (keep_flags)
		PUT(e, 0x9d); /* popfq */
	PUT(e, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0); /* lea 128(%rsp), %rsp */
}

size_t mm_cpu_stub(uint8_t out[MM_MAX_STUB], uintptr_t at, const struct mm_function *function,
		   const struct mm_site *site, enum mm_point point, mm_handler *handler)
{
	const uintptr_t addresses[2] = { (uintptr_t)handler, (uintptr_t)mm_gate };
	uintptr_t resume = function->address + site->resume;
	struct emitter e = { .out = out, .base = at };
	size_t links[2];

	if (point == MM_AT_ENTRY) {
		put_call(&e, true, links);
		put_moved(&e, function, site);
	} else {
		/* The system call stays in its place, for debuggers, filters and restarts. */
		put_moved(&e, function, site);
		put_call(&e, false, links);
		PUT(&e, 0x0f, 0x85); /* jnz */
		put_distance(&e, resume + MM_X86_SYSCALL_SIZE);
	}
	put_jump(&e, resume);
	while (e.size % sizeof(*addresses))
		PUT(&e, 0xcc);
	for (size_t i = 0; i < MM_COUNT(addresses); i++) {
		aim(&e, links[i] - sizeof(int32_t), links[i], at + e.size);
		put(&e, &addresses[i], sizeof(*addresses));
	}
	return e.failed ? 0 : e.size;
}

size_t mm_cpu_jump(uint8_t out[MM_MAX_JUMP], uintptr_t from, uintptr_t to)
{
	struct emitter e = { .out = out, .base = from };

	put_jump(&e, to);
	return e.failed ? 0 : e.size;
}
