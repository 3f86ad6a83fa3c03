/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The watch table, and the ops table that a source fills in.
 *
 * A source marks watches stale, memmon_valid() reads their state, and the notifier empties the
 * queue of stale ones. Marking calls no malloc() and waits for nothing but the table lock.
 */
#pragma once

#include <sys/queue.h>

#include "vma/vma.h"

/* A callback that is due. It is a copy, so the watch may go meanwhile. */
struct mm_notice {
	void (*stale)(void *context, const void *addr, size_t len);
	void *context;
	const void *addr;
	size_t len;
	unsigned int round;
};

TAILQ_HEAD(mm_watch_list, memmon_watch);

/* Clients are reused and never freed, so that a closed one can be recognised. */
struct memmon {
	alignas(64) _Atomic size_t due; /* callbacks that are queued or running */
	_Atomic bool open;
	_Atomic uint8_t pinning; /* enum mm_pinning, for memmon_watch() */
	struct memmon *older; /* in mm_clients */
	struct memmon *next; /* among the closed ones */
	struct mm_mutex calling; /* held while its callbacks run; it comes before all other locks */

	/* Under the table lock. */
	void (*stale)(void *context, const void *addr, size_t len);
	void *context;
	struct mm_watch_list queue;
	struct mm_notice popped;
	_Atomic bool in_callback; /* for `popped` */
};

_Static_assert(MM_SOURCES <= 8, "a watch has one byte for a mask of sources");

struct memmon_watch {
	/* All that a hit reads. */
	_Atomic uint8_t state; /* enum mm_state */
	uint8_t checks; /* the MM_SOURCE() bits of `sources` that have a valid() */
	uint8_t sources; /* the MM_SOURCE() bits of those that keep something for it */
	uint8_t pinning; /* enum mm_pinning */
	uint32_t generation;
	struct memmon *client;
	const void *addr;
	size_t len;
	uint64_t data[MM_SOURCES]; /* a word for each source */
	TAILQ_ENTRY(memmon_watch) link; /* in the list of shared memory while live, or in a queue */
	unsigned int round; /* the notifier's round in which it went stale */
	uint16_t kind; /* enum mm_kind */
	bool linked; /* `link` is in use; for a live watch, that means that it is shared */
	bool indexed; /* in a tree; false once a forked child has inherited it */
};

/* A range that is about to be watched. */
struct mm_request {
	struct memmon_watch watch; /* copied into the table once it is accepted */
	struct mm_coverage coverage;
	struct mm_region region;
	unsigned int chosen; /* the MM_SOURCE() bits of those that the policy has chosen */
};

/* How much a source knows about a release. */
enum mm_timing {
	MM_REPORTED, /* only that it happens */
	MM_WILL_DISCARD, /* the call comes next, and keeps the mapping */
	MM_WILL_UNMAP,
	MM_WILL_MOVE, /* mremap(), which fails across a split of the mapping */
	MM_DISCARDING, /* by a call that may reach other mappings of the same memory */
	MM_UNMAPPED_ALREADY,
};

/* A call that has just mapped memory, or made more of it accessible. */
struct mm_new_mapping {
	struct mm_range range;
	int protection, flags, fd; /* as given to mmap(); for other calls, `fd` is -1 */
	uint64_t offset;
	bool huge_file; /* it may be on hugetlbfs */
};

/* One way to learn of releases. Every op may be NULL. */
struct mm_source {
	/* These run under the control lock, for each source in the order of MM_EACH_SOURCE. */

	/* For each new client and watch: starts or repairs the source, and says what it covers. */
	void (*update)(struct mm_coverage *coverage, bool first);
	/* After the last client has closed. The next update() is a `first` again. */
	void (*stop)(void);
	/*
	 * Forgets a parent's state. Runs once or more before all other ops, in a process that was
	 * never forked too. The fork handler calls it without the control lock.
	 */
	void (*reset)(void);
	/* Whether it knows the pages for private and anonymous, which spares asking the kernel. */
	bool (*knows_private)(struct mm_range pages);
	/* For a region with MM_FILE: adds to its kind, before the policy is asked. */
	void (*describe)(struct mm_request *request);
	/*
	 * The policy has accepted the kind. Returns a reason to decline this range, or MM_ACCEPTED.
	 * A source that sets its bit in `watch.sources` gets the ops below for this watch.
	 */
	enum mm_reason (*admit)(struct mm_request *request);

	/* These run under the table lock. Those after subscribe() obey the rules for hooks. */

	/* Just before the watch goes live. May decline it, or clear the source's bit again. */
	enum mm_reason (*subscribe)(struct mm_request *request);
	/* The watch has gone stale. */
	void (*expire)(struct memmon_watch *watch, struct mm_range pages);
	/* The watch is freed, live or stale; or it was declined after this source's admit(). */
	void (*unsubscribe)(struct memmon_watch *watch, struct mm_range pages);
	/*
	 * While the source listens: a release overlaps `ranges` or live watches, which expire next.
	 * A flush is an MM_REPORTED release of MM_EVERYTHING, after they have expired.
	 */
	void (*release)(struct mm_range pages, enum mm_timing timing);
	struct mm_tree *ranges; /* what it must hear of being released, even if it is not watched */

	/* These run without a lock, under the rules for hooks. */

	/* On each hit: takes in the releases of these bytes that are on their way. False is stale.
	 */
	bool (*valid)(struct memmon_watch *watch, struct mm_range bytes);
	/* Waits until each release that has returned to its caller is marked. */
	void (*drain)(void);
	/* While the source listens. */
	void (*mapped)(const struct mm_new_mapping *mapping);
	/* While it listens: undoes what it has done to the mappings there. False if it cannot. */
	bool (*let_go)(struct mm_range pages);
};

/* What releases and hits read without a lock. */
extern struct mm_table {
	/* A release that cannot get the lock requests a flush, and nothing is valid before it. */
	alignas(64) _Atomic unsigned long flush_requests, flush_requests_served;
	_Atomic unsigned int listeners; /* MM_SOURCE() bits */
	const struct mm_source *const *sources; /* indexed by enum mm_cause */
	mm_observer *_Atomic observer;
	_Atomic unsigned int userfaultfds_made; /* by calls that the hooks saw */
	_Atomic bool fork_safety; /* libibverbs keeps registered pages MADV_DONTFORK */
	alignas(64) struct mm_tree live;
	_Atomic size_t shared; /* live watches whose pages another mapping can discard */
	_Atomic unsigned long flushes;
	_Atomic unsigned int moves; /* calls of mremap() under way, which a new split would fail */
} mm_table;

/* Runs the statement for each source in a mask of MM_SOURCE() bits, with `id` as its cause. */
#define MM_FOR_SOURCES(id, mask) \
	for (unsigned int mm_left = (mask), id; \
	     mm_left && ((id) = (unsigned int)__builtin_ctz(mm_left), true); \
	     mm_left &= mm_left - 1)

/* table.c, for sources. All of it is safe in a signal handler, a dying thread and a child. */

void mm_table_mark(struct mm_range pages, enum mm_cause cause, enum mm_timing timing);

static inline void mm_table_observe(enum mm_cause cause, struct mm_range pages)
{
	mm_observer *observer = mm_table.observer;

	if (__builtin_expect(!!observer, 0))
		observer(cause, pages);
}

/*
 * Reports a release. It takes the lock only if the pages are watched or in a source's `ranges`, or
 * if one of those trees is changing.
 */
static inline void mm_table_release(struct mm_range pages, enum mm_cause cause,
				    enum mm_timing timing)
{
	bool concerned;

	if (!mm_generation() || mm_range_empty(pages))
		return;
	mm_table_observe(cause, pages);
	concerned = mm_tree_may_overlap(&mm_table.live, pages);
	MM_FOR_SOURCES(id, concerned ? 0 : mm_table.listeners) {
		struct mm_tree *ranges = mm_table.sources[id]->ranges;

		concerned |= ranges && mm_tree_may_overlap(ranges, pages);
	}
	if (concerned)
		mm_table_mark(pages, cause, timing);
}

/* Makes every watch stale. `why`, a string constant, goes to the debug log. */
void mm_table_flush(enum mm_cause cause, const char *why);

/* Makes every watch of shared memory stale. */
void mm_table_flush_shared(enum mm_cause cause);

/* Makes one watch stale. */
void mm_table_expire(struct memmon_watch *watch, enum mm_cause cause);

/* Turns a source's release() and mapped() on or off. */
void mm_table_listen(enum mm_cause source, bool on);

/* For the hooks: calls mapped() of each source that listens. */
void mm_table_mapped(const struct mm_new_mapping *mapping);

/* Calls let_go() of each source that listens. Returns whether one has, and none has failed. */
bool mm_table_let_go(struct mm_range pages);

/* Has the table flushed as its lock is next taken or given up. No watch is valid until then. */
void mm_table_request_flush(void);

/* Takes the table lock with mm_mutex_timedlock(). If that fails, it requests a flush instead. */
bool mm_table_timedlock(void);
void mm_table_unlock(void);

/* Under the table lock: visits the live and the stale watches that overlap the range. */
typedef void mm_watch_visitor(struct memmon_watch *watch, struct mm_range pages, void *arg);
void mm_table_each(struct mm_range range, mm_watch_visitor *visit, void *arg);

/* table.c, for the files in monitor/. */

void mm_table_lock(void);

/* Declines with MM_TRY_AGAIN if mm_table.flushes is no longer `flushes`. */
enum mm_reason mm_table_add(struct mm_request *request, unsigned long flushes,
			    struct memmon_watch **watch);

/* Has the sources let go of a request that was declined before mm_table_add(). */
void mm_table_cancel(struct mm_request *request);

int mm_table_remove(struct memmon_watch *watch);
void mm_table_remove_client(struct memmon *client);

/* From now on, the notices of this client have no callback. */
void mm_table_cancel_callbacks(struct memmon *client);

/* Why the table was flushed since the last call, or NULL. */
const char *mm_table_flush_reason(void);

/* Whether the watch is live, given every release that a source has finished reporting. */
static inline bool mm_table_live(struct memmon_watch *watch)
{
	/* In this order: a request counts as served only after the watches have been marked. */
	unsigned long requests = mm_table.flush_requests;

	return requests == mm_table.flush_requests_served && watch->state == MM_WATCH_LIVE;
}

/* Empties the table for a new generation. */
void mm_table_reset(const struct mm_source *const *sources);

/* queue.c; under the table lock, but for mm_queue_done() and mm_queue_reset(). */

/* Every client that there has been, newest first. */
extern struct memmon *_Atomic mm_clients;

/* For a stale watch. */
void mm_queue_add(struct memmon_watch *watch);
void mm_queue_remove(struct memmon_watch *watch);

/*
 * Under `client->calling` too: pops a watch, which must be of an earlier round unless `at_once`. It
 * counts as due until mm_queue_done().
 */
bool mm_queue_pop(struct memmon *client, bool at_once, struct mm_notice *notice);
void mm_queue_done(struct memmon *client);

/* Begins a round, and returns it. `busy`, unless NULL, learns if a watch was queued in the last. */
unsigned int mm_queue_next_round(bool *busy);

/* Whether a callback for these pages, from a round before that one, is queued or running. */
bool mm_queue_holds(struct memmon *client, struct mm_range pages, unsigned int before);

/* Empties the queues for a new generation. */
void mm_queue_reset(void);

/* wakeup.c: the futex on which the notifier sleeps. */

enum mm_wakeup {
	MM_IDLE, /* until a watch goes stale */
	MM_TIMED, /* until the round ends */
	MM_URGENT, /* not at all */
};

extern _Atomic uint32_t mm_wakeup;

/* Ends MM_IDLE or, if `urgent`, any sleep. Safe in a hook. */
void mm_wake_notifier(bool urgent);

/* hits.c */

/* The thread that owns each of the hit counters in the statistics, or 0. */
extern _Atomic uintptr_t mm_hit_owners[MM_HIT_COUNTERS];

/* For a thread that does not own its home counter, or a hit that has cost a system call. */
void mm_count_hit_slowly(bool checked);
void mm_hits_reset(void);

static inline size_t mm_hit_home(void)
{
	return mm_hash(mm_thread_id(), MM_HIT_COUNTERS);
}

/* Counts a hit in a cache line that no other thread writes. */
static inline void mm_count_hit(void)
{
	uintptr_t self = mm_thread_id();
	size_t home = mm_hit_home();
	_Atomic uint64_t *own = &mm_stats->hits[home].own;

	if (__builtin_expect(mm_read_once(&mm_hit_owners[home]) == self, 1))
		mm_write_once(own, mm_read_once(own) + 1);
	else
		mm_count_hit_slowly(false);
}
