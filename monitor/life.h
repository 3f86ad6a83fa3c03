/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tells a forked child from its parent, even where no fork handler ran. The child has the
 * parent's records but none of its threads, and must trust nothing until it has begun anew.
 */
#pragma once

#include "sys.h"

/* The kernel zeroes this in a child. */
struct mm_life {
	_Atomic uint32_t number; /* differs from every ancestor's; 0 before the start */
	_Atomic uint32_t
		forks; /* under way: no watch is made, no code patched and no callback run */
	pthread_mutex_t control; /* orders starting, stopping and new watches */
};

extern struct mm_life *_Atomic mm_life;

static inline uint32_t mm_life_number(void)
{
	/* Acquire: whoever sees a number sees the records that were reset for it. */
	return atomic_load_explicit(&atomic_load_explicit(&mm_life, memory_order_acquire)->number,
				    memory_order_acquire);
}

/* Returns 0, -ENOMEM, or -ENOSYS if only a fork handler can tell a child what it is. */
int mm_life_init(void);
void mm_life_begin(void);
void mm_life_end(void);
