// SPDX-License-Identifier: BSD-2-Clause
/* The ops that userfaultfd has for each watch: registering its pages, and checking a hit. */
#include <errno.h>

#include "uffd.h"

#define BIT MM_SOURCE(MM_BY_USERFAULTFD)
/* Events can follow each other without a gap. A hit and its miss wait under 1 ms for one. */
#define HIT_TIMEOUT (7 * MM_MILLISECOND / 10)
#define MISS_TIMEOUT (MM_MILLISECOND / 10)

/* Of the request between admit() and subscribe(). Under the control lock. */
static struct mm_uffd_plan plan;

/* Static data begins with pages of a file, which are left to the hooks. */
static struct mm_range pages_to_register(const struct mm_region *region)
{
	return (struct mm_range){ mm_max(region->pages.start, region->data_end),
				  region->pages.end };
}

enum mm_reason mm_uffd_admit(struct mm_request *request)
{
	const struct mm_region *region = &request->region;
	struct mm_range pages = pages_to_register(region);
	enum mm_allowance allowance;

	if (!(request->chosen & BIT))
		return MM_ACCEPTED;
	allowance = mm_budget_allowance(mm_uffd_ranges_count());
	/* After a decline, a guessed region is described exactly and offered again. */
	if (allowance == MM_NO_RANGE || (allowance == MM_WHOLE_MAPPINGS && region->guessed))
		return MM_MAP_COUNT;
	plan = mm_uffd_plan(request, allowance);
	plan.range.start = mm_max(plan.range.start, region->data_end);
	/* Without a count of events a hit calls UFFDIO_ZEROPAGE, which stops at a present page. */
	if ((region->kind & MM_PRIVATE) && !mm_uffd_counts_events()) {
		mm_uffd_fault_in(pages.start);
		mm_uffd_fault_in(pages.end - mm_page_size);
	} else if ((region->kind & MM_PRIVATE) && request->watch.pinning < MM_PINNED &&
		   plan.how == MM_PART) {
		mm_uffd_prime(region, pages);
	}
	/* An event that is still in flight would be about what was mapped here before. */
	if (plan.how == MM_UNTRACKED || mm_tree_may_overlap(&mm_uffd_ranges, plan.range))
		mm_uffd_drain(MISS_TIMEOUT);
	mm_uffd_drain_reader(MM_UFFD_PREEMPTION_TIMEOUT);
	mm_uffd_set_relied_on(true);
	request->watch.sources |= BIT;
	request->watch.data[MM_BY_USERFAULTFD] = 0;
	return MM_ACCEPTED;
}

/* A watch's word says where its registered range lies: in pages, from those of its buffer. */
static void set_registered(struct memmon_watch *watch, struct mm_range range)
{
	struct mm_range own = mm_pages((uintptr_t)watch->addr, watch->len);
	long page = (long)mm_page_size;

	watch->data[MM_BY_USERFAULTFD] =
		(uint64_t)(uint32_t)((long)(range.start - own.start) / page) << 32 |
		(uint32_t)((long)(range.end - own.end) / page);
}

static struct mm_range registered_for(const struct memmon_watch *watch)
{
	struct mm_range own = mm_pages((uintptr_t)watch->addr, watch->len);
	uint64_t word = watch->data[MM_BY_USERFAULTFD];

	return (struct mm_range){ own.start + (uintptr_t)(int32_t)(word >> 32) * mm_page_size,
				  own.end + (uintptr_t)(int32_t)word * mm_page_size };
}

/* For kernels that keep only a flag, which the first of two unmaps clears for both. */
static bool is_still_registered(const struct memmon_watch *watch, long timeout)
{
	struct mm_range own = mm_pages((uintptr_t)watch->addr, watch->len);

	return mm_uffd_is_registered(mm_range_clip(own, registered_for(watch)), timeout);
}

static void find_unmapped(struct memmon_watch *watch, struct mm_range pages, void *found)
{
	if (watch->state == MM_WATCH_LIVE && (watch->sources & BIT) &&
	    !is_still_registered(watch, MISS_TIMEOUT))
		*(bool *)found = true;
}

static int register_plan(struct mm_request *request, struct mm_range pages)
{
	int ret;

	if (plan.how != MM_UNTRACKED) {
		/* A wider range could reach into the one that another thread is moving. */
		if (mm_table.moves && plan.how == MM_PART)
			plan.range = pages;
		return mm_uffd_ranges_add(pages, &plan.range, plan.how == MM_WHOLE);
	}
	mm_uffd_note_untracked();
	mm_budget_spend();
	ret = mm_uffd_register(plan.range);
	/* The reservation or margin beside the mappings may be what the kernel refuses. */
	if (ret && !request->region.guessed)
		ret = mm_uffd_register(request->region.bounds);
	return ret;
}

enum mm_reason mm_uffd_subscribe(struct mm_request *request)
{
	const struct mm_region *region = &request->region;
	struct mm_range pages = pages_to_register(region);
	bool unmapped = false;
	int ret;

	/* Registering the new pages would hide from an older watch that its own are gone. */
	if (!mm_uffd_counts_events())
		mm_table_each(region->pages, find_unmapped, &unmapped);
	if (unmapped)
		return MM_TRY_AGAIN;
	ret = register_plan(request, pages);
	set_registered(&request->watch, plan.range);
	if (ret == -EBUSY)
		return MM_OTHER_USERFAULTFD;
	if (ret)
		return ret == -EINVAL || ret == -EPERM ? MM_KERNEL_REFUSED : MM_NO_RESOURCES;
	/* Before Linux 5.19, only private memory can have been registered. */
	if (region->guessed && mm_uffd_takes_shared() && !mm_uffd_knows_private(pages))
		return MM_KERNEL_REFUSED;
	return MM_ACCEPTED;
}

void mm_uffd_expire(struct memmon_watch *watch, struct mm_range pages)
{
	mm_uffd_ranges_prune(registered_for(watch), MM_UFFD_CHEAP_SIZE);
}

void mm_uffd_unsubscribe(struct memmon_watch *watch, struct mm_range pages)
{
	mm_uffd_ranges_prune(registered_for(watch), SIZE_MAX);
}

bool mm_uffd_valid(struct memmon_watch *watch, struct mm_range bytes)
{
	return mm_uffd_counts_events() ? mm_uffd_drain(HIT_TIMEOUT)
				       : is_still_registered(watch, HIT_TIMEOUT);
}
