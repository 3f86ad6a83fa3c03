// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "base/base.h"
#include "cases.h"

#define NODES 500

static struct mm_tree tree;
static struct mm_node nodes[NODES];
static bool present[NODES];

static struct mm_range random_range(unsigned int *seed)
{
	uintptr_t start = 1000 + (uintptr_t)rand_r(seed) % 5000;

	return (struct mm_range){ start,
				  start + 1 + (uintptr_t)rand_r(seed) % (start % 50 ? 4 : 300) };
}

static void toggle(unsigned int *seed)
{
	size_t i = (size_t)rand_r(seed) % NODES;

	if (present[i])
		mm_tree_remove(&tree, &nodes[i]);
	else
		mm_tree_insert(&tree, &nodes[i], random_range(seed));
	present[i] = !present[i];
}

static uintptr_t lowest_overlap(struct mm_range range)
{
	uintptr_t lowest = UINTPTR_MAX;

	for (size_t i = 0; i < NODES; i++)
		if (present[i] && mm_range_overlaps(mm_node_range(&nodes[i]), range))
			lowest = mm_min(lowest, nodes[i].start);
	return lowest;
}

Test(tree, agrees_with_a_list)
{
	unsigned int seed = 1, wrong = 0, found = 0;

	for (int round = 0; round < 20000; round++) {
		struct mm_range range = random_range(&seed);
		struct mm_node *first;

		toggle(&seed);
		first = mm_tree_first(&tree, range);
		wrong += (first ? first->start : UINTPTR_MAX) != lowest_overlap(range);
		wrong += mm_tree_may_overlap(&tree, range) != !!first;
		found += !!first;
	}
	cr_assert(wrong == 0 && found > 2000 && found < 18000);
}

Test(tree, stays_low_when_filled_in_order)
{
	for (uintptr_t i = 0; i < NODES; i++)
		mm_tree_insert(&tree, &nodes[i], (struct mm_range){ i, i + 1 });
	cr_assert(le(int, tree.root->height, 10));
}

Test(tree, splits_a_node)
{
	mm_tree_insert(&tree, &nodes[0], (struct mm_range){ 10, 40 });
	mm_tree_split(&tree, &nodes[0], (struct mm_range){ 10, 20 }, &nodes[1],
		      (struct mm_range){ 30, 40 });
	cr_assert(zero(ptr, mm_tree_first(&tree, (struct mm_range){ 20, 30 })));
	cr_assert(eq(ptr, mm_tree_first(&tree, (struct mm_range){ 20, 31 }), &nodes[1]));
}

static _Atomic bool done;

static void *keep_changing(void *unused)
{
	unsigned int seed = 2;

	for (int round = 0; round < 300000; round++)
		toggle(&seed);
	done = true;
	return unused;
}

Test(tree, a_reader_never_misses_what_stays)
{
	const struct mm_range stays = { 3500, 3501 };
	static struct mm_node fixed;
	unsigned int missed = 0;
	pthread_t writer;

	mm_tree_insert(&tree, &fixed, stays);
	cr_assert(zero(int, pthread_create(&writer, NULL, keep_changing, NULL)));
	while (!done)
		missed += !mm_tree_may_overlap(&tree, stays);
	pthread_join(writer, NULL);
	cr_assert(not(missed));
}
