// SPDX-License-Identifier: BSD-2-Clause
/* An AVL tree, ordered by start. */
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

static inline struct mm_node *refresh(struct mm_node *node)
{
	struct mm_node *left = child(node, 0), *right = child(node, 1);

	node->height = 1 + (height(left) > height(right) ? height(left) : height(right));
	node->reach = mm_max(mm_read_once(&node->end), mm_max(reach(left), reach(right)));
	publish(&node->left_reach, reach(left));
	return node;
}

static void set_child(struct mm_node *parent, int side, struct mm_node *node)
{
	publish(&parent->child[side], node);
	if (node)
		node->parent = parent;
}

/* Hangs `heir`, which may be NULL, where the node hangs. */
static void replace(struct mm_tree *tree, struct mm_node *node, struct mm_node *heir)
{
	struct mm_node *parent = node->parent;

	publish(parent ? &parent->child[child(parent, 1) == node] : &tree->root, heir);
	if (heir)
		heir->parent = parent;
}

/* Lifts the child on `side` above the node. */
static struct mm_node *rotate(struct mm_tree *tree, struct mm_node *node, int side)
{
	struct mm_node *top = child(node, side);

	set_child(node, side, child(top, !side));
	replace(tree, node, top);
	set_child(top, !side, refresh(node));
	return refresh(top);
}

static struct mm_node *balance(struct mm_tree *tree, struct mm_node *node)
{
	int tilt = height(child(node, 1)) - height(child(node, 0)), side = tilt > 0;
	struct mm_node *tall = child(node, side);

	if (tilt >= -1 && tilt <= 1)
		return refresh(node);
	if (height(child(tall, !side)) > height(child(tall, side)))
		rotate(tree, tall, !side);
	return rotate(tree, node, side);
}

/* Balances from the node upwards, until a subtree looks to its parent as it did before. */
static void retrace(struct mm_tree *tree, struct mm_node *node)
{
	for (; node; node = node->parent) {
		uintptr_t old_reach = node->reach;
		int old_height = node->height;

		node = balance(tree, node);
		if (node->height == old_height && node->reach == old_reach)
			return;
	}
}

static void add(struct mm_tree *tree, struct mm_node *node, struct mm_range range)
{
	struct mm_node *_Atomic *link = &tree->root, *parent = NULL;

	publish(&node->start, range.start);
	publish(&node->end, range.end);
	publish(&node->child[0], NULL);
	publish(&node->child[1], NULL);
	for (struct mm_node *next = mm_read_once(link); next;) {
		parent = next;
		parent->reach = mm_max(parent->reach, range.end);
		if (range.start >= mm_read_once(&parent->start)) {
			link = &parent->child[1];
			next = child(parent, 1);
		} else {
			if (mm_read_once(&parent->left_reach) < range.end)
				publish(&parent->left_reach, range.end);
			link = &parent->child[0];
			next = child(parent, 0);
		}
	}
	if (!parent || range.start < mm_read_once(&tree->lowest))
		publish(&tree->lowest, range.start);
	node->parent = parent;
	publish(link, refresh(node));
	retrace(tree, parent);
}

static struct mm_node *leftmost(struct mm_node *node)
{
	while (child(node, 0))
		node = child(node, 0);
	return node;
}

/* The next node takes the place of one that has two children. */
static void erase_inner(struct mm_tree *tree, struct mm_node *node)
{
	struct mm_node *heir = leftmost(child(node, 1)), *vacated = heir->parent;

	replace(tree, heir, child(heir, 1));
	set_child(heir, 0, child(node, 0));
	set_child(heir, 1, child(node, 1));
	heir->height = node->height;
	heir->reach = node->reach;
	replace(tree, node, heir);
	if (vacated != node)
		retrace(tree, vacated);
	retrace(tree, heir);
}

static void erase(struct mm_tree *tree, struct mm_node *node)
{
	struct mm_node *root;

	if (child(node, 0) && child(node, 1)) {
		erase_inner(tree, node);
		return;
	}
	replace(tree, node, child(node, 0) ?: child(node, 1));
	retrace(tree, node->parent);
	root = mm_read_once(&tree->root);
	if (root && mm_read_once(&node->start) == mm_read_once(&tree->lowest))
		publish(&tree->lowest, mm_read_once(&leftmost(root)->start));
}

static void begin_change(struct mm_tree *tree)
{
	publish(&tree->sequence, mm_read_once(&tree->sequence) + 1);
}

static void end_change(struct mm_tree *tree)
{
	publish(&tree->reach, reach(mm_read_once(&tree->root)));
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
	erase(tree, node);
	end_change(tree);
}

void mm_tree_split(struct mm_tree *tree, struct mm_node *node, struct mm_range head,
		   struct mm_node *spare, struct mm_range tail)
{
	begin_change(tree);
	erase(tree, node);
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
