/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Records that begin with a tree node. They come straight from the kernel, so a hook may take
 * one, and are never unmapped, so a reader without a lock may follow a pointer to a freed one.
 */
#pragma once

#include "tree.h"

struct mm_chunk;

struct mm_pool {
	size_t record_size;
	struct mm_chunk *chunks; /* newest first */
	struct mm_node *free;
};

/* A record that is zeroed or as it was put back; NULL without memory. */
void *mm_pool_get(struct mm_pool *pool);
void mm_pool_put(struct mm_pool *pool, struct mm_node *record);

/* Visits every record ever handed out, free ones too. */
void mm_pool_each(struct mm_pool *pool, void (*visit)(void *record, void *arg), void *arg);
