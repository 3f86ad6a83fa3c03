/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The watch table. A source marks it, memmon_valid() reads it, and the notifier empties its queue
 * of stale watches. Marking allocates nothing from libc and waits for nothing but this table.
 */
#pragma once

#include <sys/queue.h>

#include "base/base.h"
#include "private.h"
#include "source/userfaultfd/guard.h"

struct memmon {
	_Atomic bool open;
	void (*stale)(void *context, const void *addr, size_t len);
	void *context;
	struct memmon *next;
};

/* What a watch covers. */
struct mm_subject {
	struct memmon *client;
	const void *addr;
	size_t len;
	struct mm_range guard; /* to keep registered with userfaultfd for it; may be empty */
	uintptr_t attached_at; /* no System V segment of it was attached below this */
	enum mm_pinning pinning;
	bool system_v;
	bool shared; /* another mapping can discard its pages */
	bool whole; /* its mapping would never merge again if a guard split it */
	bool by_kernel; /* userfaultfd reports its releases */
};

struct memmon_watch {
	struct mm_node node; /* in the tree while live */
	_Atomic enum mm_state state;
	uint32_t life;
	struct mm_subject subject;
	TAILQ_ENTRY(memmon_watch) link; /* among the shared while live, in the queue while stale */
	unsigned int round; /* of the notifier, when it went stale */
	bool linked;
};

/* A callback that is due. It is a copy, so the watch and its client may go meanwhile. */
struct mm_notice {
	struct memmon *client;
	void (*stale)(void *context, const void *addr, size_t len);
	void *context;
	const void *addr;
	size_t len;
};

/* How much a source knows about a release. */
enum mm_timing {
	MM_REPORTED, /* only that it happens */
	MM_WILL_DISCARD, /* the call comes next, and keeps the mapping */
	MM_WILL_UNMAP,
	MM_WILL_MOVE, /* mremap(), which fails on a mapping that a guard has split */
	MM_DISCARDING, /* by a call that may reach other mappings of the same memory */
	MM_UNMAPPED_ALREADY,
};

/* What every release and every hit reads, apart from what only the lock's holder touches. */
extern struct mm_table_view {
	struct mm_tree live;
	_Atomic size_t unguarded; /* live watches that no guard stands for */
	_Atomic size_t shared;
	/* Releases that could not get the lock. Nothing is valid until they are settled. */
	_Atomic unsigned long doubts, settled;
	_Atomic unsigned long epoch;
	mm_observer *_Atomic observer; /* last: a forked child keeps it */
} mm_seen;

void mm_table_mark(struct mm_range pages, enum mm_cause cause, enum mm_timing timing);

static inline void mm_table_observe(enum mm_cause cause, struct mm_range pages)
{
	mm_observer *observer = mm_seen.observer;

	if (__builtin_expect(!!observer, 0))
		observer(cause, pages);
}

/* For sources. Safe in a signal handler, a dying thread and a forked child. */
static inline void mm_table_release(struct mm_range pages, enum mm_cause cause,
				    enum mm_timing timing)
{
	if (!mm_generation() || mm_range_empty(pages))
		return;
	mm_table_observe(cause, pages);
	/* Guards cover every watch but the unguarded, so one tree usually answers for both. */
	if (mm_tree_may_overlap(&mm_guards, pages) ||
	    (mm_seen.unguarded && mm_tree_may_overlap(&mm_seen.live, pages)))
		mm_table_mark(pages, cause, timing);
}

void mm_table_release_all(enum mm_cause cause);
void mm_table_release_shared(void);
void mm_table_detach(uintptr_t segment);

/* Around a second try of mremap(): makes the range one mapping again, and keeps it so. */
void mm_table_begin_move(struct mm_range pages);
void mm_table_end_move(void);

/*
 * Before that: lets children have the hidden buffers in the range again, as deregistering would
 * have done but for the cache. Each has split the mapping. Returns whether there were any.
 */
bool mm_table_unhide(struct mm_range pages);

/* Changes whenever everything is released; mm_table_add() fails with -EAGAIN on an old one. */
unsigned long mm_table_epoch(void);
int mm_table_add(const struct mm_subject *subject, struct mm_range pages, unsigned long epoch,
		 struct memmon_watch **watch);
int mm_table_remove(struct memmon_watch *watch);
void mm_table_remove_client(struct memmon *client);
void mm_table_expire(struct memmon_watch *watch, enum mm_cause cause, bool urgent);

/* Whether the watch is live, given every release that a source has finished reporting. */
static inline bool mm_table_live(struct memmon_watch *watch)
{
	/* In this order: doubts count as settled only after the watches have been marked. */
	unsigned long doubts = mm_seen.doubts;

	return doubts == mm_seen.settled && watch->state == MM_LIVE;
}

/* For the notifier. The watch taken last counts as told when the next is asked for. */
bool mm_table_take_stale(struct mm_notice *notice);

/* Ages the queue. Returns false if nothing went stale in the last round and nothing is left. */
bool mm_table_next_round(void);

/* Forgets the parent's watches in a forked child. */
void mm_table_reset(void);
