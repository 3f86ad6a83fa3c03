// SPDX-License-Identifier: BSD-2-Clause
/* Walks the original instructions of a function, for the planner of any CPU. */
#include "internal.h"

#define NO_INSTRUCTION "it holds bytes that are no instruction"
#define MAX_PROLOGUE 64 /* bytes */
#define MAX_BAIL_OUT 3 /* instructions */

bool mm_flow_decode(const struct mm_function *function, size_t at, struct mm_instruction *out)
{
	return at < function->size &&
	       mm_decode(function->original + at, function->size - at, function->address + at, out);
}

const char *mm_flow_check(const struct mm_function *function, size_t first, size_t last,
			  bool tables_matter)
{
	struct mm_instruction instruction;

	for (size_t at = 0; at < function->size; at += instruction.size) {
		size_t target;

		if (!mm_flow_decode(function, at, &instruction))
			return NO_INSTRUCTION;
		if (instruction.flow == MM_JUMPS_ANYWHERE && tables_matter)
			return "it has a jump whose target is unknown";
		target = instruction.target - function->address;
		if (instruction.is_relative && target >= first && target <= last)
			return "a branch or an operand leads into the code that would move";
	}
	return NULL;
}

const char *mm_flow_syscalls(const struct mm_function *function, mm_site_chooser *choose,
			     struct mm_plan *plan)
{
	struct mm_instruction instruction;

	for (size_t at = 0; at < function->size; at += instruction.size) {
		const char *why;

		if (!mm_flow_decode(function, at, &instruction))
			return NO_INSTRUCTION;
		if (instruction.flow != MM_SYSCALL)
			continue;
		if (plan->count == MM_MAX_SITES)
			return "it makes too many system calls";
		why = choose(function, at, &plan->sites[plan->count++]);
		if (why)
			return why;
	}
	return plan->count ? NULL : "it makes no system call of its own";
}

/* Whether a branch leads straight to a return, as the CUDA driver's check of its state does. */
static bool only_bails_out(const struct mm_function *function, const struct mm_instruction *branch)
{
	size_t at = branch->target - function->address;
	struct mm_instruction instruction;

	for (int steps = 0; steps < MAX_BAIL_OUT && mm_flow_decode(function, at, &instruction);
	     steps++, at += instruction.size)
		if (instruction.flow != MM_GOES_ON)
			return instruction.flow == MM_STOPS;
	return false;
}

const char *mm_flow_entry(const struct mm_function *function, mm_site_chooser *choose,
			  size_t spared, struct mm_plan *plan)
{
	const char *why = "it does not begin with an instruction that a jump can replace";
	struct mm_instruction instruction;
	struct mm_site site;

	for (size_t at = 0; at < MAX_PROLOGUE && mm_flow_decode(function, at, &instruction);
	     at += instruction.size) {
		if (instruction.movable && !choose(function, at, &site)) {
			/* A loop back to the site would report the call again. */
			why = mm_flow_check(function, 1, site.resume - 1, false);
			if (why)
				break;
			*plan = (struct mm_plan){ 1, { site } };
			if (at >= spared)
				break;
		}
		if (instruction.changes_arguments)
			break;
		/* The search passes a branch only to leave the first bytes to UCX. */
		if (instruction.flow != MM_GOES_ON &&
		    !(plan->count && instruction.flow == MM_MAY_JUMP &&
		      only_bails_out(function, &instruction)))
			break;
	}
	return plan->count ? NULL : why;
}
