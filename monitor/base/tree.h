/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An interval tree with one writer, which any thread may consult without a lock.
 *
 * A reader can meet a node that is being moved or reused, so nodes come from a pool that never
 * gives memory back, and a sequence count tells the reader to distrust what it saw.
 */
#pragma once

#include "sys.h"

struct mm_node {
	_Atomic uintptr_t start, end;
	struct mm_node *_Atomic child[2];
	_Atomic uintptr_t left_reach; /* the highest end under child[0] */
	uintptr_t reach; /* the highest end in this subtree */
	struct mm_node *parent;
	int height;
};

struct mm_tree {
	struct mm_node *_Atomic root;
	_Atomic unsigned long sequence; /* odd during a change */
	_Atomic uintptr_t lowest, reach; /* no node starts below the one or ends above the other */
};

/* Above the height of any balanced tree that fits in memory. */
#define MM_TREE_MAX_HEIGHT 64

static inline struct mm_range mm_node_range(struct mm_node *node)
{
	return (struct mm_range){ mm_read_once(&node->start), mm_read_once(&node->end) };
}

void mm_tree_insert(struct mm_tree *tree, struct mm_node *node, struct mm_range range);
void mm_tree_remove(struct mm_tree *tree, struct mm_node *node);

/* Shrinks a node to the part `head`; `spare`, unless NULL, takes `tail` in the same change. */
void mm_tree_split(struct mm_tree *tree, struct mm_node *node, struct mm_range head,
		   struct mm_node *spare, struct mm_range tail);

/* The lowest node that overlaps the range. For the writer only. */
struct mm_node *mm_tree_first(struct mm_tree *tree, struct mm_range range);

/* Visits the nodes that overlap the range, in rising order, until `visit` returns false. */
void mm_tree_each(struct mm_tree *tree, struct mm_range range,
		  bool (*visit)(struct mm_node *node, void *arg), void *arg);

/* False only if nothing overlaps the range. Takes no lock and writes nothing. */
static inline bool mm_tree_may_overlap(struct mm_tree *tree, struct mm_range range)
{
	/* Acquire: the walk sees every change that the count says is complete. */
	unsigned long before = atomic_load_explicit(&tree->sequence, memory_order_acquire);
	struct mm_node *node = NULL;

	/* Each load acquires, so that seeing any store of a change means seeing its odd count. */
	if (atomic_load_explicit(&tree->lowest, memory_order_acquire) < range.end &&
	    atomic_load_explicit(&tree->reach, memory_order_acquire) > range.start)
		node = atomic_load_explicit(&tree->root, memory_order_acquire);
	for (int steps = 0; node; steps++) {
		if (steps == MM_TREE_MAX_HEIGHT)
			return true;
		if (atomic_load_explicit(&node->start, memory_order_acquire) >= range.end)
			node = atomic_load_explicit(&node->child[0], memory_order_acquire);
		else if (atomic_load_explicit(&node->end, memory_order_acquire) > range.start ||
			 atomic_load_explicit(&node->left_reach, memory_order_acquire) >
				 range.start)
			return true;
		else
			node = atomic_load_explicit(&node->child[1], memory_order_acquire);
	}
	return (before & 1) || mm_read_once(&tree->sequence) != before;
}

/*
 * The last node that starts at or below `address`; `above`, unless NULL, gets the one after it.
 * Without the writer's lock, either may be wrong while the tree changes.
 */
static inline struct mm_node *mm_tree_below(struct mm_tree *tree, uintptr_t address,
					    struct mm_node **above)
{
	struct mm_node *node = atomic_load_explicit(&tree->root, memory_order_acquire);
	struct mm_node *below = NULL, *next = NULL;

	for (int steps = 0; node && steps < MM_TREE_MAX_HEIGHT; steps++) {
		/* A branch, which lets the CPU run ahead, is three times as fast here as an index.
		 */
		if (atomic_load_explicit(&node->start, memory_order_acquire) <= address) {
			below = node;
			node = atomic_load_explicit(&node->child[1], memory_order_acquire);
		} else {
			next = node;
			node = atomic_load_explicit(&node->child[0], memory_order_acquire);
		}
	}
	if (above)
		*above = next;
	return below;
}

/*
 * A pool of records that begin with a tree node. They come from mmap(), so a hook may take one,
 * and are never unmapped, so a reader without a lock may follow a pointer to a freed one.
 */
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
