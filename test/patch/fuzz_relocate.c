// SPDX-License-Identifier: BSD-2-Clause
/*
 * A libFuzzer target for the pure part of the patcher, linked with the files of one CPU.
 * Whatever bytes a function holds, a stub must lead where the displaced code led, and nowhere else.
 */
#include <stdlib.h>
#include <string.h>

#include "patch/internal.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())
#define BASE 0x7f0000000000UL

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The function's bytes follow this. */
struct __attribute__((packed)) header {
	uint8_t at_syscalls;
	uint16_t offset; /* of the function */
	int32_t distance; /* to the stub */
};

struct addresses {
	size_t count;
	uintptr_t all[MM_MAX_STUB];
};

void mm_gate(void)
{
}

static bool handler(struct mm_call *call)
{
	return false;
}

static void add(struct addresses *set, uintptr_t address)
{
	set->all[set->count++] = address;
}

static bool has(const struct addresses *set, uintptr_t address)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->all[i] == address)
			return true;
	return false;
}

static bool is_branch(const struct mm_instruction *instruction)
{
	return instruction->flow == MM_JUMPS || instruction->flow == MM_MAY_JUMP;
}

/* Every address outside a stub that it branches to or refers to, directly or by a constant. */
static void read_stub(const struct mm_function *stub, struct addresses *found)
{
	struct mm_instruction instruction;
	size_t code_size = stub->size;

	for (size_t at = 0; at < code_size; at += instruction.size) {
		size_t inside;
		uintptr_t constant;

		REQUIRE(mm_flow_decode(stub, at, &instruction));
		inside = instruction.target - stub->address;
		if (!instruction.is_relative)
			continue;
		if (inside >= stub->size) {
			add(found, instruction.target);
		} else if (!is_branch(&instruction)) {
			REQUIRE(inside > at && inside + sizeof(constant) <= stub->size);
			memcpy(&constant, stub->original + inside, sizeof(constant));
			add(found, constant);
			code_size = mm_min(code_size, inside);
		}
	}
}

static void check_site(const struct mm_function *function, const struct mm_site *site,
		       enum mm_point point, uintptr_t at)
{
	struct addresses wanted = { 0 }, found = { 0 };
	uintptr_t from = function->address + site->start, resume = function->address + site->resume;
	uint8_t code[MM_MAX_STUB], jump[MM_MAX_JUMP];
	struct mm_function stub = { at, mm_cpu_stub(code, at, function, site, point, handler),
				    code };
	size_t jump_size = mm_cpu_jump(jump, from, at), offset;
	struct mm_instruction instruction;
	bool goes_on = true;

	REQUIRE(mm_flow_decode(function, site->start, &instruction));
	REQUIRE(jump_size <= instruction.size);
	REQUIRE(!jump_size || mm_cpu_follow(jump, jump_size, from) == at);
	for (offset = site->start; offset < site->resume; offset += instruction.size) {
		REQUIRE(mm_flow_decode(function, offset, &instruction) && instruction.movable);
		if (instruction.is_relative)
			add(&wanted, instruction.target);
		goes_on = instruction.flow != MM_JUMPS;
	}
	REQUIRE(offset == site->resume);
	add(&wanted, (uintptr_t)handler);
	add(&wanted, (uintptr_t)mm_gate);
	if (goes_on)
		add(&wanted, resume);
	/* The patcher takes free memory for a stub, so nothing can refer to it. */
	for (size_t i = 0; i < wanted.count; i++)
		if (wanted.all[i] - at < MM_MAX_STUB)
			return;
	if (!stub.size || resume + 2 - at < MM_MAX_STUB + 2)
		return;
	read_stub(&stub, &found);
	for (size_t i = 0; i < wanted.count; i++)
		REQUIRE(has(&found, wanted.all[i]));
	/* A handler that has made a system call goes on behind it. */
	add(&wanted, resume);
	if (point == MM_AT_SYSCALLS && mm_flow_decode(function, site->resume, &instruction) &&
	    instruction.flow == MM_SYSCALL)
		add(&wanted, resume + instruction.size);
	for (size_t i = 0; i < found.count; i++)
		REQUIRE(has(&wanted, found.all[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct mm_function function;
	struct header header;
	struct mm_plan plan;
	enum mm_point point;
	size_t used = 0;

	if (size < sizeof(header))
		return 0;
	memcpy(&header, data, sizeof(header));
	function = (struct mm_function){ BASE + header.offset, size - sizeof(header),
					 data + sizeof(header) };
	point = header.at_syscalls & 1 ? MM_AT_SYSCALLS : MM_AT_ENTRY;
	mm_cpu_follow(function.original, function.size, function.address);
	if (mm_cpu_plan(&function, point, &plan))
		return 0;
	REQUIRE(plan.count && plan.count <= MM_MAX_SITES);
	for (const struct mm_site *site = plan.sites; site < plan.sites + plan.count; site++) {
		REQUIRE(used <= site->start && site->start < site->resume);
		used = site->resume;
		REQUIRE(used <= function.size);
		check_site(&function, site, point, BASE + ((uintptr_t)header.distance & ~15UL));
	}
	return 0;
}
