// SPDX-License-Identifier: BSD-2-Clause
/* The ops of the userfaultfd source: when it runs, and what it registers for a watch. */
#include <errno.h>
#include <linux/futex.h>
#include <sys/auxv.h>

#include "uffd.h"

#define BIT MM_SOURCE(MM_BY_USERFAULTFD)
/* Events can follow each other without a gap. A hit and the miss after it wait under 1 ms. */
#define HIT_TIMEOUT (7 * MM_MILLISECOND / 10)
#define MISS_TIMEOUT (MM_MILLISECOND / 10)
/* An event that has been read is marked as soon as the reader gets a CPU. */
#define PREEMPTION_TIMEOUT (20 * MM_MILLISECOND)
#define HMM_CHECK_INTERVAL (1000 * MM_MILLISECOND)
/* Less than the kernel's stack_guard_gap, in which nothing else is mapped. */
#define STACK_MARGIN (256UL << 10)

/* Under the control lock. */

static enum mm_status decision; /* MM_RUNNING if it should run */
static enum { UNTRIED, AVAILABLE, TRIED } progress; /* towards that */

/* The main stack reaches from `top` down to `lowest` or further, but never below `floor`. */
static struct {
	uintptr_t floor, lowest, top;
} stack;

/* What subscribe() registers for the request that admit() has seen. */
static struct {
	struct mm_range range;
	enum {
		PART, /* of a mapping whose pieces merge again */
		WHOLE, /* mappings that a split would harm */
		UNTRACKED, /* whole mappings, until the source stops */
	} how;
} plan;

/* The calls of mremap() that are being retried. */
static _Atomic unsigned int moves;

/* HMM is in the open kernel modules only, and their parameter says "N" unless it is disabled. */
static bool read_hmm(void)
{
	char text[128];

	if (!mm_read_text("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", text,
			  sizeof(text)) ||
	    (text[0] != 'N' && text[0] != '0'))
		return false;
	return !mm_read_text("/proc/driver/nvidia/version", text, sizeof(text)) ||
	       strstr(text, "Open Kernel Module");
}

/* The first cuInit() on a node loads nvidia_uvm, so the answer can change. */
static bool hmm_is_on(void)
{
	static long next_check;
	static bool on;
	long now = mm_time(CLOCK_MONOTONIC_COARSE);

	if (now >= next_check) {
		on = read_hmm();
		next_check = now + HMM_CHECK_INTERVAL;
	}
	return on;
}

static enum mm_status decide(const struct mm_coverage *coverage)
{
	if (!mm_source_chosen(MM_BY_USERFAULTFD))
		return MM_NOT_CHOSEN;
	if (mm_settings()->named & BIT)
		return MM_RUNNING;
	if (coverage->plain)
		return MM_NOT_NEEDED;
	return hmm_is_on() ? MM_BESIDE_HMM : MM_RUNNING;
}

static void stop(void)
{
	mm_uffd_stop();
	mm_table_listen(MM_BY_USERFAULTFD, false);
	decision = MM_NOT_STARTED;
	progress = UNTRIED;
}

static void act_on(enum mm_status next)
{
	static const char *const notes[] = {
		[MM_NOT_CHOSEN] = "not chosen",
		[MM_NOT_NEEDED] = "not needed: no code in the process bypasses libc",
		[MM_BESIDE_HMM] =
			"NVIDIA's HMM is on, and refuses memory that is registered with it",
	};

	if (decision == MM_RUNNING)
		stop();
	decision = next;
	if (next != MM_RUNNING)
		mm_stats_source(MM_BY_USERFAULTFD, next, "%s", notes[next]);
}

/* The reader starts with the first watch, since a thread makes unshare(CLONE_NEWUSER) fail. */
static bool start(bool for_watch)
{
	if (progress != TRIED && for_watch) {
		mm_uffd_start();
		mm_table_listen(MM_BY_USERFAULTFD, mm_uffd_running());
		progress = TRIED;
	} else if (progress == UNTRIED) {
		progress = mm_uffd_is_available() ? AVAILABLE : TRIED;
	}
	return progress == AVAILABLE || mm_uffd_running();
}

static void warn_of_hmm(void)
{
	static bool warned;

	if (!warned && mm_stats->process == MM_BYPASSING) {
		memmon_private_warn("registrations are not cached: %s %s, which only userfaultfd "
				    "sees, and NVIDIA's HMM refuses memory under that; set "
				    "FI_MEMMON_SOURCES=auto,userfaultfd if no GPU kernel uses "
				    "malloc()'s memory",
				    mm_stats->bypasser, mm_stats->bypass);
		warned = true;
	}
}

static void update(struct mm_coverage *coverage, bool first)
{
	enum mm_status next = decide(coverage);

	if (next != decision) {
		act_on(next);
	} else if (next == MM_RUNNING && mm_uffd_broken()) {
		/* The program has closed descriptors, perhaps that of /proc/self/maps too. */
		mm_maps_close();
		act_on(next);
	}
	coverage->kernel = next == MM_RUNNING && start(coverage->for_watch);
	if (next == MM_BESIDE_HMM && coverage->hooks) {
		coverage->refusal = MM_HMM;
		warn_of_hmm();
	}
}

static void reset(void)
{
	mm_uffd_reset();
	mm_uffd_ranges_reset();
	decision = MM_NOT_STARTED;
	progress = UNTRIED;
	moves = 0;
}

static bool is_mapped(uintptr_t start, uintptr_t end)
{
	return !mm_syscall(SYS_msync, start, end - start, 0);
}

/* The kernel puts the AT_RANDOM bytes on the main stack. */
static bool find_stack(const struct mm_mapping *mapping, void *unused)
{
	/* The pieces of a stack that is split already have no gap between them. */
	if (mapping->range.start != stack.top)
		stack.floor = stack.top;
	stack.top = mapping->range.end;
	if (stack.top <= getauxval(AT_RANDOM))
		return true;
	stack.lowest = mapping->range.start;
	return false;
}

/* Returns the main stack, with a margin for what it grows meanwhile, if the pages lie in it. */
static struct mm_range stack_around(struct mm_range pages)
{
	uintptr_t hole;

	if (!stack.lowest) {
		stack.floor = stack.top = 0;
		mm_maps_scan(find_stack, NULL);
	}
	if (!stack.lowest || pages.start < stack.floor || pages.end > stack.top ||
	    (pages.start < stack.lowest && !is_mapped(pages.start, stack.lowest)))
		return (struct mm_range){ 0, 0 };
	/* If the stack has grown, bisect for the hole below it. */
	hole = is_mapped(stack.lowest - mm_page_size, stack.lowest) ? stack.floor : stack.lowest;
	while (stack.lowest - hole > mm_page_size) {
		uintptr_t middle = mm_pages(hole + (stack.lowest - hole) / 2, 1).start;

		*(is_mapped(middle, stack.lowest) ? &stack.lowest : &hole) = middle;
	}
	return (struct mm_range){ stack.lowest - STACK_MARGIN, stack.top };
}

/* Whether a transparent huge page can be what lies in this aligned block of a region's edge. */
static bool may_be_huge(const struct mm_region *region, struct mm_range block)
{
	unsigned char resident[512] = { 0 };
	size_t len = mm_min(mm_range_len(block), sizeof(resident) * mm_page_size);

	if (!region->guessed)
		return block.start >= region->bounds.start && block.end <= region->bounds.end;
	if (mm_vma_cache_overlaps(block) || mm_syscall(SYS_mincore, block.start, len, resident))
		return false;
	for (size_t i = 0; i < len / mm_page_size; i++)
		if (!(resident[i] & 1))
			return false;
	return true;
}

/* The pages, widened so that no transparent huge page is cut in two. */
static struct mm_range around_huge_pages(const struct mm_region *region)
{
	struct mm_range range = region->pages, first, last;
	size_t huge = mm_maps_huge_page();

	if (!huge)
		return range;
	first = mm_range_round(range.start, 1, huge);
	last = mm_range_round(range.end - 1, 1, huge);
	if (first.start == last.start)
		return may_be_huge(region, first) ? first : range;
	return (struct mm_range){ may_be_huge(region, first) ? first.start : range.start,
				  may_be_huge(region, last) ? last.end : range.end };
}

/*
 * Without hooks, mremap() would fail on a split mapping, so whole ones are registered. New memory
 * merges with a mapping only if both are registered or neither is. So the reservation into which a
 * thread's heap grows is included, and the page at which brk() grows the main heap is left out.
 */
static struct mm_range whole_mappings(const struct mm_region *region)
{
	struct mm_range range = region->bounds;
	struct mm_mapping next;

	if (region->guessed || !(region->kind & MM_PRIVATE))
		return range;
	if (range.end == mm_pages(0, (size_t)mm_syscall(SYS_brk, 0)).end)
		range.end = mm_max(range.end - mm_page_size, region->pages.end);
	else if (!mm_maps_find(range.end, &next) && next.kind == MM_PRIVATE && next.no_access)
		range.end = next.range.end;
	return range;
}

/*
 * The pieces of a mapping that had no page when it was split never merge again. A write fault
 * that changes nothing prevents that: FUTEX_WAKE_OP adds zero to a word, or fails if it may not.
 */
static void fault_in(uintptr_t page)
{
	uint32_t nobody = 0;

	mm_syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
		   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0));
}

static void make_plan(const struct mm_request *request, enum mm_allowance allowance)
{
	const struct mm_region *region = &request->region;

	/* libc takes the main stack for one mapping, and the loader changes it as one. */
	plan.range = stack_around(region->pages);
	plan.how = UNTRACKED;
	if (!mm_range_empty(plan.range))
		return;
	if (!request->coverage.hooks) {
		plan.range = whole_mappings(region);
		return;
	}
	plan.how = region->kind & (MM_HUGE | MM_SEGMENT | MM_FILE | MM_NVIDIA) ? WHOLE : PART;
	plan.range = plan.how == PART && allowance == MM_ANY_RANGE ? around_huge_pages(region)
								   : region->bounds;
}

static enum mm_reason admit(struct mm_request *request)
{
	const struct mm_region *region = &request->region;
	enum mm_allowance allowance;

	if (!request->coverage.kernel)
		return MM_ACCEPTED;
	allowance = mm_budget_allowance(mm_uffd_ranges_count());
	/* After a decline, a guessed region is described exactly and offered again. */
	if (allowance == MM_NO_RANGE || (allowance == MM_WHOLE_MAPPINGS && region->guessed))
		return MM_MAP_COUNT;
	make_plan(request, allowance);
	if ((region->kind & MM_PRIVATE) &&
	    (!mm_uffd_counts_events() ||
	     (request->watch.pinning == MM_UNPINNED && plan.how == PART))) {
		fault_in(region->pages.start);
		fault_in(region->pages.end - mm_page_size);
	}
	/* An event that is still in flight would be about what was mapped here before. */
	if (plan.how == UNTRACKED || (region->kind & MM_UFFD_FILE_KINDS) ||
	    mm_tree_may_overlap(&mm_uffd_ranges, plan.range))
		mm_uffd_drain(MISS_TIMEOUT);
	mm_uffd_drain_reader(PREEMPTION_TIMEOUT);
	request->watch.sources |= BIT;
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

	if (plan.how != UNTRACKED) {
		/* A wider range could reach into the one that another thread is moving. */
		if (moves && plan.how == PART)
			plan.range = pages;
		return mm_uffd_ranges_add(pages, &plan.range, plan.how == WHOLE);
	}
	mm_uffd_note_untracked();
	mm_budget_spend();
	ret = mm_uffd_register(plan.range);
	/* The reservation or margin beside the mappings may be what the kernel refuses. */
	if (ret && !request->region.guessed)
		ret = mm_uffd_register(request->region.bounds);
	return ret;
}

/* Mappings of files stay registered, as a whole; the private pages after them are tracked. */
static int register_files(struct mm_request *request, struct mm_range private)
{
	int ret;

	mm_uffd_note_untracked();
	ret = mm_uffd_register((struct mm_range){ request->region.bounds.start, private.start });
	if (ret || mm_range_empty(private))
		return ret;
	plan.range.start = private.start;
	return register_plan(request, private);
}

static bool is_refusal(int error)
{
	return error == -EINVAL || error == -EPERM;
}

/* Hooks stand in for memory that the kernel cannot register, but never for what it can. */
static bool hooks_suffice(const struct mm_request *request)
{
	const struct mm_region *region = &request->region;

	return request->coverage.hooks && region->private_from > region->pages.start &&
	       (request->coverage.loader || !(region->kind & MM_LIBRARY_DATA)) &&
	       (region->private_from < region->pages.end || !(region->kind & MM_PRIVATE));
}

static enum mm_reason subscribe(struct mm_request *request)
{
	const struct mm_region *region = &request->region;
	struct mm_range private = { region->private_from, region->pages.end };
	bool unmapped = false;
	int ret;

	/* Registering the new pages would hide from an older watch that its own are gone. */
	if (!mm_uffd_counts_events())
		mm_table_each(region->pages, find_unmapped, &unmapped);
	if (unmapped)
		return MM_PURGE_PENDING;
	if (plan.how != UNTRACKED && (region->kind & MM_UFFD_FILE_KINDS) &&
	    mm_uffd_registers_files())
		ret = register_files(request, private);
	else
		ret = register_plan(request, region->pages);
	if (is_refusal(ret) && hooks_suffice(request)) {
		if (mm_range_empty(private)) {
			request->watch.sources &= (uint8_t)~BIT;
			return MM_ACCEPTED;
		}
		plan.range.start = private.start;
		ret = register_plan(request, private);
	}
	set_registered(&request->watch, plan.range);
	if (ret)
		return ret == -EBUSY	 ? MM_OTHER_USERFAULTFD
		       : is_refusal(ret) ? MM_KERNEL_REFUSED
					 : MM_NO_RESOURCES;
	if (!region->guessed || mm_range_empty(private) || mm_uffd_confirms_private(private))
		return MM_ACCEPTED;
	/* What was taken for private memory may be a file's, so it stays registered. */
	if (mm_uffd_registers_files()) {
		mm_uffd_note_untracked();
		mm_uffd_ranges_release(plan.range, MM_UNMAPPED_ALREADY);
	}
	return MM_KERNEL_REFUSED;
}

static void expire(struct memmon_watch *watch, struct mm_range pages)
{
	mm_uffd_ranges_prune(registered_for(watch), MM_UFFD_CHEAP_SIZE);
}

static void unsubscribe(struct memmon_watch *watch, struct mm_range pages)
{
	mm_uffd_ranges_prune(registered_for(watch), SIZE_MAX);
}

static bool valid(struct memmon_watch *watch)
{
	return mm_uffd_counts_events() ? mm_uffd_drain(HIT_TIMEOUT)
				       : is_still_registered(watch, HIT_TIMEOUT);
}

/* Registering one page joins it to its neighbour; unregistering it leaves it the anon_vma. */
static void share_anon_vma(uintptr_t page, uintptr_t neighbour)
{
	if (!mm_tree_may_overlap(&mm_uffd_ranges, mm_pages(neighbour, 1)) || !mm_table_trylock())
		return;
	if (!mm_tree_first(&mm_uffd_ranges, mm_pages(page, 1)))
		mm_uffd_unregister_if_ours(mm_pages(page, 1));
	mm_table_unlock();
}

/*
 * New memory beside a registered range is a mapping of its own. Once its first page fault has
 * given it an anon_vma of its own, the two never merge, and a growing heap would leak mappings.
 */
static void mapped(const struct mm_new_mapping *mapping)
{
	struct mm_range range = mapping->range;

	if ((mapping->flags & (MAP_TYPE | MAP_ANONYMOUS)) != (MAP_PRIVATE | MAP_ANONYMOUS) ||
	    !(mapping->protection & PROT_WRITE) || mm_range_empty(range))
		return;
	share_anon_vma(range.start, range.start - 1);
	share_anon_vma(range.end - mm_page_size, range.end);
}

bool mm_uffd_begin_move(struct mm_range pages)
{
	moves++;
	if (!mm_uffd_has_reader())
		return false;
	mm_table_mark(pages, MM_BY_MEMHOOKS, MM_WILL_MOVE);
	mm_uffd_unsplit(pages);
	return true;
}

void mm_uffd_end_move(void)
{
	moves--;
}

const struct mm_source mm_userfaultfd_source = {
	.update = update,
	.stop = stop,
	.reset = reset,
	.admit = admit,
	.subscribe = subscribe,
	.expire = expire,
	.unsubscribe = unsubscribe,
	.release = mm_uffd_ranges_release,
	.ranges = &mm_uffd_ranges,
	.valid = valid,
	.mapped = mapped,
};
