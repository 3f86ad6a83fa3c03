/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Guards: the disjoint ranges that are registered with userfaultfd while hooks see libc's calls.
 *
 * A release inside a registered range waits for the thread that reads the events, and a guard on
 * part of a mapping splits it. So a hook lifts the guards from a range before the call is made.
 * All of this runs under the table's lock; `live` is the tree of watches that still need guards.
 */
#pragma once

#include "base/base.h"

extern struct mm_tree mm_guards;

/*
 * Guards the pages and as much of `wanted` around them as is new. Narrows `wanted` to that.
 * A `whole` guard is not cut for a call that keeps the mapping.
 */
int mm_guard_add(struct mm_range pages, struct mm_range *wanted, bool whole);

/* Drops the guards in a range that no live watch overlaps. */
void mm_guard_prune(struct mm_range range, struct mm_tree *live);

/* Cuts a range out of the guards. Unless `needed`, only while the budget allows a split. */
void mm_guard_lift(struct mm_range range, bool needed, struct mm_tree *live);

/* The same for a range that the kernel has unmapped. */
void mm_guard_forget(struct mm_range range, struct mm_tree *live);

/* A range is about to be unmapped, with the splits inside it. */
void mm_guard_refund(struct mm_range range);

void mm_guard_reset(void);
