// SPDX-License-Identifier: BSD-2-Clause
/* An AVL tree, ordered by start and then by the node's address. */
#include "tree.h"

/* Release: a reader that sees this store also sees the odd sequence count before it. */
#define publish(object, value) atomic_store_explicit(object, value, memory_order_release)

static struct mm_node *child(struct mm_node *node, int side)
{
	return mm_read_once(&node->child[side]);
}

static int height(const struct mm_node *node)
{
	return node ? node->height : 0;
}

static uintptr_t reach(const struct mm_node *node)
{
	return node ? node->reach : 0;
}

static int side_for(struct mm_node *node, struct mm_node *parent)
{
	uintptr_t start = mm_read_once(&node->start), pivot = mm_read_once(&parent->start);

	return start == pivot ? (uintptr_t)node > (uintptr_t)parent : start > pivot;
}

static struct mm_node *refresh(struct mm_node *node)
{
	struct mm_node *left = child(node, 0), *right = child(node, 1);

	node->height = 1 + (height(left) > height(right) ? height(left) : height(right));
	node->reach = mm_max(mm_read_once(&node->end), mm_max(reach(left), reach(right)));
	publish(&node->left_reach, reach(left));
	return node;
}

/* Lifts the child on `side` above the node. */
static struct mm_node *rotate(struct mm_node *node, int side)
{
	struct mm_node *top = child(node, side);

	publish(&node->child[side], child(top, !side));
	publish(&top->child[!side], refresh(node));
	return refresh(top);
}

static struct mm_node *balance(struct mm_node *node)
{
	int tilt = height(child(node, 1)) - height(child(node, 0)), side = tilt > 0;
	struct mm_node *tall = child(node, side);

	if (tilt >= -1 && tilt <= 1)
		return refresh(node);
	if (height(child(tall, !side)) > height(child(tall, side)))
		publish(&node->child[side], rotate(tall, !side));
	return rotate(node, side);
}

static struct mm_node *insert(struct mm_node *top, struct mm_node *node)
{
	int side;

	if (!top)
		return refresh(node);
	side = side_for(node, top);
	publish(&top->child[side], insert(child(top, side), node));
	return balance(top);
}

static struct mm_node *erase(struct mm_node *top, struct mm_node *node)
{
	struct mm_node *heir;
	int side;

	if (top != node) {
		side = side_for(node, top);
		publish(&top->child[side], erase(child(top, side), node));
		return balance(top);
	}
	heir = child(node, 1);
	if (!heir)
		return child(node, 0);
	while (child(heir, 0))
		heir = child(heir, 0);
	publish(&heir->child[1], erase(child(node, 1), heir));
	publish(&heir->child[0], child(node, 0));
	return balance(heir);
}

static void add(struct mm_tree *tree, struct mm_node *node, struct mm_range range)
{
	publish(&node->start, range.start);
	publish(&node->end, range.end);
	publish(&node->child[0], NULL);
	publish(&node->child[1], NULL);
	publish(&tree->root, insert(mm_read_once(&tree->root), node));
}

static void begin_change(struct mm_tree *tree)
{
	publish(&tree->sequence, mm_read_once(&tree->sequence) + 1);
}

static void end_change(struct mm_tree *tree)
{
	struct mm_node *node = mm_read_once(&tree->root);

	publish(&tree->reach, reach(node));
	while (node && child(node, 0))
		node = child(node, 0);
	publish(&tree->lowest, node ? mm_read_once(&node->start) : 0);
	publish(&tree->sequence, mm_read_once(&tree->sequence) + 1);
}

void mm_tree_insert(struct mm_tree *tree, struct mm_node *node, struct mm_range range)
{
	begin_change(tree);
	add(tree, node, range);
	end_change(tree);
}

void mm_tree_remove(struct mm_tree *tree, struct mm_node *node)
{
	begin_change(tree);
	publish(&tree->root, erase(mm_read_once(&tree->root), node));
	end_change(tree);
}

void mm_tree_split(struct mm_tree *tree, struct mm_node *node, struct mm_range head,
		   struct mm_node *spare, struct mm_range tail)
{
	begin_change(tree);
	publish(&tree->root, erase(mm_read_once(&tree->root), node));
	add(tree, node, head);
	if (spare)
		add(tree, spare, tail);
	end_change(tree);
}

struct mm_node *mm_tree_first(struct mm_tree *tree, struct mm_range range)
{
	struct mm_node *node = mm_range_empty(range) ? NULL : mm_read_once(&tree->root);

	while (node) {
		if (mm_read_once(&node->left_reach) > range.start)
			node = child(node, 0);
		else if (mm_read_once(&node->start) >= range.end)
			return NULL;
		else if (mm_read_once(&node->end) > range.start)
			return node;
		else
			node = child(node, 1);
	}
	return NULL;
}

static bool each(struct mm_node *node, struct mm_range range,
		 bool (*visit)(struct mm_node *node, void *arg), void *arg)
{
	if (!node || node->reach <= range.start)
		return true;
	if (!each(child(node, 0), range, visit, arg) || mm_read_once(&node->start) >= range.end)
		return false;
	return (mm_read_once(&node->end) <= range.start || visit(node, arg)) &&
	       each(child(node, 1), range, visit, arg);
}

void mm_tree_each(struct mm_tree *tree, struct mm_range range,
		  bool (*visit)(struct mm_node *node, void *arg), void *arg)
{
	if (!mm_range_empty(range))
		each(mm_read_once(&tree->root), range, visit, arg);
}
