/* SPDX-License-Identifier: BSD-2-Clause */
/* The inside of the userfaultfd source: the kernel reports releases, whichever code makes them. */
#pragma once

#include "source/source.h"
#include "uffd_abi.h"

/* An event that has been read is marked as soon as the reader gets a CPU. */
#define MM_UFFD_PREEMPTION_TIMEOUT (20 * MM_MILLISECOND)

/* open.c */

struct mm_uffd_failure {
	const char *why; /* NULL after success */
	enum mm_status status;
	bool is_shortage; /* of descriptors, memory or threads, which may pass */
};

/* The failure for a negative errno: `why`, unless the error means a shortage. */
struct mm_uffd_failure mm_uffd_fail(long error, const char *why);

struct mm_uffd_failure mm_uffd_open(struct mm_fd *fd, uint64_t *features);

/* reader.c: the descriptor and the thread that reads it. */

/* Under the control lock. The first two record their outcome in the statistics. */
struct mm_uffd_failure mm_uffd_probe(void);
struct mm_uffd_failure mm_uffd_start(void);
void mm_uffd_stop(void);

/* The program has closed the descriptor, or may no longer use it: stop and start again. */
bool mm_uffd_broken(void);

/* In a forked child, whose copy of the descriptor would act on the parent. */
void mm_uffd_reset(void);

/* The rest of reader.c is safe in a hook. */

/* Whether the reader runs, and whether it can also be relied on. */
bool mm_uffd_has_reader(void);
bool mm_uffd_running(void);

/* Whether this kernel counts the events in flight (Linux 5.15), or only keeps a flag. */
bool mm_uffd_counts_events(void);

/* Waits for the events in flight to be marked. Returns false if one is left after `timeout` ns. */
bool mm_uffd_drain(long timeout);

/* mm_uffd_drain() for the events that have been read, which takes no system call. */
bool mm_uffd_drain_reader(long timeout);

/*
 * mm_uffd_drain() for a kernel that does not count: also checks that every page of a private
 * anonymous range is still registered. May map the zero page there.
 */
bool mm_uffd_is_registered(struct mm_range range, long timeout);

/* Whether tmpfs and hugetlbfs can be registered (Linux 5.19). No other file ever is. */
bool mm_uffd_takes_shared(void);

/* Whether the range is registered, and lies in one private anonymous mapping. */
bool mm_uffd_knows_private(struct mm_range range);

int mm_uffd_register(struct mm_range range);
int mm_uffd_unregister(struct mm_range range);

/* The op let_go(): unregisters the range or, if the descriptor is lost, everything. */
bool mm_uffd_let_go(struct mm_range range);

/* Something is registered that ranges.c does not track, so stopping must go through all maps. */
void mm_uffd_note_untracked(void);

/* Stopping userfaultfd flushes the table only while watches rely on it. */
void mm_uffd_set_relied_on(bool relied_on);

/*
 * ranges.c: the disjoint ranges that are registered while hooks see libc's calls.
 *
 * A release in a registered range waits for the reader, and registering part of a mapping splits
 * it. So a hook unregisters the range of a call before it is made. All under the table lock.
 */

extern struct mm_tree mm_uffd_ranges;

/*
 * Registers the pages and as much of `wanted` around them as is new, and narrows `wanted` to that.
 * A `whole` range is not cut for a call that keeps the mapping.
 */
int mm_uffd_ranges_add(struct mm_range pages, struct mm_range *wanted, bool whole);

/* Unregisters the ranges in `area` that no live watch overlaps, unless larger than `max_size`. */
void mm_uffd_ranges_prune(struct mm_range area, size_t max_size);

/* The op release(). */
void mm_uffd_ranges_release(struct mm_range pages, enum mm_timing timing);

size_t mm_uffd_ranges_count(void);
void mm_uffd_ranges_reset(void);

/* What a release may unregister beyond its own range: two transparent huge pages on x86-64. */
#define MM_UFFD_CHEAP_SIZE (4UL << 20)

/*
 * budget.c: keeps registrations from using up vm.max_map_count.
 *
 * Registering part of a mapping makes three of it. Each such range spends credit, only an unmap
 * refunds it, and when it runs out the process's mappings are counted.
 */

enum mm_allowance {
	MM_ANY_RANGE,
	MM_WHOLE_MAPPINGS, /* memmon's splits take a quarter of the limit */
	MM_NO_RANGE, /* three quarters are in use */
};

/* Before a new watch, given the number of registered ranges. May read /proc/self/maps. */
enum mm_allowance mm_budget_allowance(size_t ranges);

/* Safe in a hook. */
bool mm_budget_allows_split(void);
void mm_budget_spend(void);
void mm_budget_refund(void);

/* plan.c; under the control lock. */

struct mm_uffd_plan {
	struct mm_range range;
	enum {
		MM_PART, /* of a mapping whose pieces merge again */
		MM_WHOLE, /* mappings that a split would harm */
		MM_UNTRACKED, /* whole mappings, until the source stops */
	} how;
};

struct mm_uffd_plan mm_uffd_plan(const struct mm_request *request, enum mm_allowance allowance);

/* watch.c: the ops of the same names. */

enum mm_reason mm_uffd_admit(struct mm_request *request);
enum mm_reason mm_uffd_subscribe(struct mm_request *request);
void mm_uffd_expire(struct memmon_watch *watch, struct mm_range pages);
void mm_uffd_unsubscribe(struct memmon_watch *watch, struct mm_range pages);
bool mm_uffd_valid(struct memmon_watch *watch, struct mm_range bytes);

/* merging.c */

/* A write fault that changes nothing. Returns whether the page may be written. */
bool mm_uffd_fault_in(uintptr_t page);

/* Under the control lock: sees to it that the mapping merges again after these pages split it. */
void mm_uffd_prime(const struct mm_region *region, struct mm_range pages);

/* The op mapped(). */
void mm_uffd_mapped(const struct mm_new_mapping *mapping);
