/* SPDX-License-Identifier: BSD-2-Clause */
/* Walks the original instructions of a function, for the planner of any CPU. Pure. */
#pragma once

#include "decode.h"
#include "patch.h"

bool mm_flow_decode(const struct mm_function *function, size_t at, struct mm_instruction *out);

/*
 * Checks that no branch or operand of the function refers to the offsets from `first` to `last`.
 * Returns NULL or the reason, as the others do.
 */
const char *mm_flow_check(const struct mm_function *function, size_t first, size_t last,
			  bool tables_matter);

/* Fills in the site for the instruction at an offset, or says why there is none. */
typedef const char *mm_site_chooser(const struct mm_function *function, size_t at,
				    struct mm_site *site);

/* Plans a site for each system call. */
const char *mm_flow_syscalls(const struct mm_function *function, mm_site_chooser *choose,
			     struct mm_plan *plan);

/*
 * Plans one site that a call passes with its arguments in place, unless it returns at once. If it
 * can, it leaves the first `spared` bytes alone: UCX may come later, and gives up on a function
 * with a jump there.
 */
const char *mm_flow_entry(const struct mm_function *function, mm_site_chooser *choose,
			  size_t spared, struct mm_plan *plan);
