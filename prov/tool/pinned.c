// SPDX-License-Identifier: BSD-2-Clause
#include "tool.h"

/* Each registration is in both of its process's trees. */
struct region {
	struct mm_node by_range, by_object;
	struct mm_event made;
};

struct process {
	struct mm_node by_pid;
	struct mm_tree ranges, objects;
};

static struct mm_tree processes;

static struct mm_range point(uint64_t value)
{
	return (struct mm_range){ (uintptr_t)value, (uintptr_t)value + 1 };
}

static struct mm_range range_of(const struct mm_event *event)
{
	return mm_range_round((uintptr_t)event->address, (size_t)event->length, 1);
}

static struct region *first_object(struct process *process, struct mm_range objects)
{
	char *node = (char *)mm_tree_first(&process->objects, objects);

	return node ? (struct region *)(node - offsetof(struct region, by_object)) : NULL;
}

static void forget(struct process *process, struct region *region)
{
	mm_tree_remove(&process->ranges, &region->by_range);
	mm_tree_remove(&process->objects, &region->by_object);
	free(region);
}

/* Forgets the regions of one device, or of all if `device` is 0. */
static void forget_regions(struct process *process, uint64_t device)
{
	struct mm_range rest = MM_EVERYTHING;

	for (struct region *region; (region = first_object(process, rest));) {
		rest.start = point(region->made.object).end;
		if (!device || region->made.device == device)
			forget(process, region);
	}
}

void mm_pinned_forget_all(void)
{
	for (struct mm_node *node; (node = mm_tree_first(&processes, MM_EVERYTHING));) {
		forget_regions((struct process *)node, 0);
		mm_tree_remove(&processes, node);
		free(node);
	}
}

static struct process *process_of(const struct mm_event *event)
{
	struct mm_range pid = point((uint32_t)event->pid);
	struct process *process = (struct process *)mm_tree_first(&processes, pid);

	if (!process) {
		process = mm_need(calloc(1, sizeof(*process)));
		mm_tree_insert(&processes, &process->by_pid, pid);
	}
	return process;
}

static void follow_region(struct process *process, const struct mm_event *event)
{
	struct region *region = first_object(process, point(event->object));
	bool pins = event->flags & MM_EVENT_PINS, ends = event->flags & MM_EVENT_ENDS;

	/* Another thread can get the same struct ibv_mr, and say so before its old owner does. */
	if (region && (pins || (ends && region->made.lkey == event->lkey))) {
		forget(process, region);
	} else if (region && !ends) {
		/* ibv_rereg_mr() may change the keys and keep the pages. */
		region->made.lkey = event->lkey;
		region->made.rkey = event->rkey;
	}
	if (!pins || !event->length)
		return;
	region = mm_need(calloc(1, sizeof(*region)));
	region->made = *event;
	mm_tree_insert(&process->ranges, &region->by_range, range_of(event));
	mm_tree_insert(&process->objects, &region->by_object, point(event->object));
}

void mm_pinned_follow(const struct mm_event *event,
		      void (*stale)(const struct mm_event *made, const struct mm_event *release))
{
	struct process *process = process_of(event);
	struct region *region;

	if (event->error)
		return;
	if (event->kind == MM_EVENT_PROCESS)
		forget_regions(process, 0);
	else if (event->kind == MM_EVENT_DEVICE && (event->flags & MM_EVENT_ENDS))
		forget_regions(process, event->object);
	else if (event->kind == MM_EVENT_MR)
		follow_region(process, event);
	while (event->kind == MM_EVENT_RELEASE &&
	       (region = (struct region *)mm_tree_first(&process->ranges, range_of(event)))) {
		stale(&region->made, event);
		forget(process, region);
	}
}
