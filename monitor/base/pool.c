// SPDX-License-Identifier: BSD-2-Clause
#include "tree.h"

#include <stdalign.h>

#define CHUNK_SIZE (256 * 1024UL)

struct mm_chunk {
	struct mm_chunk *older;
	size_t used;
	alignas(64) char records[];
};

void *mm_pool_get(struct mm_pool *pool)
{
	struct mm_chunk *chunk = pool->chunks;
	struct mm_node *record = pool->free;

	if (record) {
		pool->free = mm_read_once(&record->child[0]);
		return record;
	}
	if (!chunk || sizeof(*chunk) + chunk->used + pool->record_size > CHUNK_SIZE) {
		chunk = mm_map(CHUNK_SIZE);
		if (!chunk)
			return NULL;
		chunk->older = pool->chunks;
		/* A forked child inherits this list as it stands, so link before publishing. */
		atomic_signal_fence(memory_order_release);
		pool->chunks = chunk;
	}
	chunk->used += pool->record_size;
	return chunk->records + chunk->used - pool->record_size;
}

void mm_pool_put(struct mm_pool *pool, struct mm_node *record)
{
	/* Release: a reader that strays here sees the count of the change that freed the record. */
	atomic_store_explicit(&record->child[0], pool->free, memory_order_release);
	pool->free = record;
}

void mm_pool_each(struct mm_pool *pool, void (*visit)(void *record, void *arg), void *arg)
{
	for (struct mm_chunk *chunk = pool->chunks; chunk; chunk = chunk->older)
		for (size_t at = 0; at < chunk->used; at += pool->record_size)
			visit(chunk->records + at, arg);
}
