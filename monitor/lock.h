/* SPDX-License-Identifier: BSD-2-Clause */
/* A mutex that a hook can use: it knows its owner, and a waiter can give up. */
#pragma once

#include "sys.h"

struct mm_lock {
	_Atomic uint32_t wanted; /* by a thread that sleeps on this word */
	_Atomic pthread_t owner;
};

void mm_lock(struct mm_lock *lock);

/*
 * Fails if the caller has interrupted the owner, or if the owner makes no progress: a garbage
 * collector may have stopped it, and be the caller.
 */
bool mm_lock_patiently(struct mm_lock *lock);

void mm_unlock(struct mm_lock *lock);
