// SPDX-License-Identifier: BSD-2-Clause
#include "admit.h"

#include <errno.h>
#include <linux/futex.h>

#include "base/base.h"
#include "notifier.h"
#include "source/userfaultfd/budget.h"
#include "source/userfaultfd/guard.h"
#include "source/userfaultfd/uffd.h"
#include "sources.h"
#include "vma/vma.h"

/* Outcomes besides the reasons to decline. */
enum { ACCEPTED = MM_REASONS, WRONG_GUESS };

struct request {
	struct mm_subject subject;
	struct mm_range pages;
	struct mm_coverage have;
	struct mm_region region;
	unsigned long epoch;
	struct memmon_watch *watch;
};

static int outcome_of(int error)
{
	switch (error) {
	case 0:
		return ACCEPTED;
	case -EFAULT:
		return MM_UNMAPPED;
	case -EBUSY:
		return MM_OTHER_USERFAULTFD;
	case -EAGAIN:
		return MM_PURGE_PENDING;
	case -EINVAL:
	case -EPERM:
		return MM_KERNEL_REFUSED;
	default:
		return MM_NO_RESOURCES;
	}
}

static int add(struct request *r)
{
	return outcome_of(mm_table_add(&r->subject, r->region.pages, r->epoch, &r->watch));
}

/* The pages, widened so that no transparent huge page is cut in two. */
static struct mm_range around(const struct mm_region *region)
{
	size_t huge = mm_maps_huge_page();
	struct mm_range guard = region->pages, block;

	if (!huge)
		return guard;
	block = mm_range_round(guard.start, 1, huge);
	if (mm_range_contains(region->bounds, block))
		guard.start = block.start;
	block = mm_range_round(guard.end - 1, 1, huge);
	if (mm_range_contains(region->bounds, block))
		guard.end = block.end;
	return guard;
}

/*
 * The pieces of a mapping that had no page when it was split never merge again. A write fault
 * that changes nothing prevents that: the kernel adds zero to a word, or fails if it may not.
 */
static void fault_in(uintptr_t page)
{
	uint32_t nobody = 0;

	mm_syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
		   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0));
}

/* With hooks, which lift a guard before a call can stumble over it. */
static int add_guarded(struct request *r, enum mm_allowance allowance)
{
	struct mm_region *region = &r->region;
	int outcome;

	/* The kernel merges the pieces of anonymous memory with small pages, and of little else. */
	r->subject.whole = region->kind & (MM_HUGE | MM_SEGMENT | MM_FILE | MM_NVIDIA);
	r->subject.guard =
		allowance == MM_ANY_RANGE && !r->subject.whole ? around(region) : region->bounds;
	if (r->subject.pinning == MM_UNPINNED && (region->kind & MM_PRIVATE)) {
		fault_in(region->pages.start);
		fault_in(region->pages.end - mm_page_size);
	}
	/* An event still in flight would be about the range's last tenant. */
	if (mm_tree_may_overlap(&mm_guards, r->subject.guard))
		mm_uffd_settle();
	else
		mm_uffd_await_marks();
	outcome = add(r);
	if (!region->guessed || (outcome == ACCEPTED && mm_uffd_confirms_private(region->pages)))
		return outcome;
	if (outcome == ACCEPTED)
		mm_table_remove(r->watch);
	return WRONG_GUESS;
}

/* Without hooks nothing may be split, so whole mappings are registered, and stay so. */
static int add_whole(struct request *r)
{
	int ret = mm_uffd_register(r->region.bounds);

	/* Part of a hugetlb page passes for private memory, but cannot be registered. */
	if (ret)
		return r->region.guessed ? WRONG_GUESS : outcome_of(ret);
	mm_uffd_note_strays();
	mm_budget_spend();
	mm_uffd_settle();
	return add(r);
}

static int add_without_kernel(struct request *r)
{
	r->subject.by_kernel = false;
	r->subject.guard = (struct mm_range){ 0, 0 };
	if ((r->region.kind & (MM_PRIVATE | MM_FILE)) && mm_maps_in_library(r->region.pages))
		return MM_LOADER;
	return add(r);
}

static int check_kind(const struct request *r)
{
	unsigned int kind = r->region.kind;

	if (((kind & MM_FILE) || ((kind & MM_NVIDIA) && !r->have.cuda)) &&
	    mm_settings()->files != MM_FILES_ALL)
		return MM_FILE_BACKED;
	if ((kind & MM_SEGMENT) && r->have.kernel && !r->have.hooks)
		return MM_SYSTEM_V;
	/* Valgrind unmaps the program's heap by itself. It is the memory that is executable. */
	if (r->have.valgrind && (kind & MM_EXECUTABLE))
		return MM_VALGRIND_HEAP;
	return ACCEPTED;
}

static int describe(struct request *r, bool may_guess)
{
	/* Without hooks there is no sketch, but the kernel knows what was registered before. */
	if (may_guess && r->have.kernel && !r->have.hooks && !mm_maps_quick() &&
	    mm_uffd_knows_private(r->pages)) {
		r->region = (struct mm_region){ r->pages, r->pages, .kind = MM_PRIVATE,
						.guessed = true };
		return ACCEPTED;
	}
	switch (mm_maps_describe(r->pages, may_guess && r->have.hooks, &r->region)) {
	case 0:
		return check_kind(r);
	case -EFAULT:
		return MM_UNMAPPED;
	default:
		return MM_NO_RESOURCES;
	}
}

static int attempt(struct request *r, bool may_guess)
{
	enum mm_allowance allowance = r->have.kernel ? mm_budget_allowance() : MM_ANY_RANGE;
	int outcome;

	if (allowance == MM_NO_RANGE)
		return MM_MAP_COUNT;
	outcome = describe(r, may_guess && allowance == MM_ANY_RANGE && !r->have.valgrind);
	if (outcome != ACCEPTED)
		return outcome;
	r->subject.shared = r->region.kind & ~(unsigned int)(MM_PRIVATE | MM_EXECUTABLE);
	r->subject.system_v = r->region.kind & MM_SEGMENT;
	r->subject.attached_at = r->region.attached_at;
	r->subject.by_kernel = r->have.kernel;
	if (!r->have.kernel)
		return add_without_kernel(r);
	outcome = r->have.hooks ? add_guarded(r, allowance) : add_whole(r);
	/* Hooks alone may stand in, but never for memory that the kernel could have watched. */
	if (outcome == MM_KERNEL_REFUSED && r->have.hooks && !(r->region.kind & MM_PRIVATE))
		return add_without_kernel(r);
	return outcome;
}

static int decide(struct request *r)
{
	int outcome;

	if (mm_settings()->error[0])
		return MM_BAD_SETTING;
	if (mm_life->forks)
		return MM_PURGE_PENDING;
	do {
		r->epoch = mm_table_epoch();
		r->have = mm_sources_coverage();
	} while (r->epoch != mm_table_epoch());
	if (!r->have.hooks && !r->have.kernel && !r->have.importers) {
		mm_sources_explain();
		return MM_NO_SOURCE;
	}
	if (r->subject.client->stale && mm_notifier_start())
		return MM_NO_RESOURCES;
	outcome = attempt(r, true);
	return outcome == WRONG_GUESS ? attempt(r, false) : outcome;
}

int mm_admit(struct memmon *client, const void *addr, size_t len, enum mm_pinning pinning,
	     struct memmon_watch **watch)
{
	static const int errors[WRONG_GUESS + 1] = {
		[MM_NO_SOURCE] = ENODEV,     [MM_BAD_SETTING] = ENODEV,
		[MM_UNMAPPED] = EFAULT,	     [MM_OTHER_USERFAULTFD] = EBUSY,
		[MM_MAP_COUNT] = ENOMEM,     [MM_NO_RESOURCES] = ENOMEM,
		[MM_PURGE_PENDING] = EAGAIN,
	};
	struct request r = { .subject = { client, addr, len, .pinning = pinning },
			     .pages = mm_pages((uintptr_t)addr, len) };
	int outcome = decide(&r);

	if (outcome != ACCEPTED) {
		mm_count(&mm_stats->declined[outcome]);
		return -(errors[outcome] ?: ENOTSUP);
	}
	mm_count(&mm_stats->watches);
	*watch = r.watch;
	return 0;
}
