/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts the sources for the first client, keeps them working, and stops them after the last. */
#pragma once

#include "core/core.h"

/* What can be relied on for a new watch. */
struct mm_coverage {
	bool hooks; /* every call of libc's is seen before it is made */
	bool kernel;
	bool importers;
	bool cuda;
	bool valgrind;
};

/* Takes the control lock; in a forked child, begins anew. Fails only without memory. */
int mm_sources_lock(void);
void mm_sources_unlock(void);

/* Under the control lock. */
void mm_sources_hold(bool cuda);
void mm_sources_drop(void);
struct mm_coverage mm_sources_coverage(void);

/* Tells the user, once, why nothing is cached. */
void mm_sources_explain(void);
