// SPDX-License-Identifier: BSD-2-Clause
#include "core/core.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/base.h"
#include "notifier.h"
#include "source/userfaultfd/guard.h"
#include "source/userfaultfd/uffd.h"

TAILQ_HEAD(watch_list, memmon_watch);

alignas(64) struct mm_table_view mm_seen;

static alignas(64) struct {
	struct mm_mutex lock;
	struct watch_list shared, queue;
	struct memmon_watch *telling;
	unsigned int round;
	bool busy_round;
	_Atomic unsigned int moves;
} table;

static struct mm_pool pool = { .record_size = sizeof(struct memmon_watch) };

void memmon_private_observe(mm_observer *function)
{
	mm_seen.observer = function;
}

static struct memmon_watch *first_live(struct mm_range pages)
{
	return (struct memmon_watch *)mm_tree_first(&mm_seen.live, pages);
}

/* Takes a watch out of the tree and out of its list. */
static void detach(struct memmon_watch *watch, enum mm_state next)
{
	const struct mm_subject *subject = &watch->subject;
	bool live = mm_read_once(&watch->state) == MM_LIVE;

	/* Before the tree: a release that finds nothing there must leave nothing valid. */
	watch->state = next;
	if (watch->linked)
		TAILQ_REMOVE(live ? &table.shared : &table.queue, watch, link);
	watch->linked = false;
	if (!live)
		return;
	mm_tree_remove(&mm_seen.live, &watch->node);
	if (subject->shared)
		mm_seen.shared--;
	if (mm_range_empty(subject->guard))
		mm_seen.unguarded--;
	else
		mm_guard_prune(subject->guard, &mm_seen.live);
}

static void expire(struct memmon_watch *watch, enum mm_cause cause)
{
	detach(watch, MM_STALE);
	mm_count(&mm_stats->invalidated[cause]);
	if (!watch->subject.client->stale)
		return;
	watch->round = table.round;
	watch->linked = true;
	TAILQ_INSERT_TAIL(&table.queue, watch, link);
	table.busy_round = true;
	mm_notifier_wake();
}

/* Returns whether any of the watches was of shared memory. */
static bool expire_range(struct mm_range pages, enum mm_cause cause)
{
	bool shared = false;

	for (struct memmon_watch *watch; (watch = first_live(pages)); expire(watch, cause))
		shared |= watch->subject.shared;
	return shared;
}

static void expire_shared(enum mm_cause cause)
{
	while (!TAILQ_EMPTY(&table.shared))
		expire(TAILQ_FIRST(&table.shared), cause);
}

static void expire_all(enum mm_cause cause)
{
	mm_seen.epoch++;
	expire_range(MM_EVERYTHING, cause);
	mm_guard_prune(MM_EVERYTHING, &mm_seen.live);
}

static void settle_doubts(void)
{
	unsigned long doubts = mm_seen.doubts;

	if (doubts == mm_read_once(&mm_seen.settled))
		return;
	expire_all(MM_BY_FLUSH);
	mm_seen.settled = doubts;
}

static void lock(void)
{
	mm_mutex_lock(&table.lock);
	settle_doubts();
}

static void unlock(void)
{
	settle_doubts();
	mm_mutex_unlock(&table.lock);
}

/* A release that cannot mark its own range casts doubt on all of them. */
static bool lock_or_doubt(void)
{
	if (mm_mutex_timedlock(&table.lock))
		return true;
	mm_seen.doubts++;
	mm_notifier_wake();
	return false;
}

void mm_table_mark(struct mm_range pages, enum mm_cause cause, enum mm_timing timing)
{
	if (!lock_or_doubt())
		return;
	if (timing == MM_UNMAPPED_ALREADY)
		mm_guard_forget(pages, &mm_seen.live);
	else if (timing == MM_WILL_UNMAP)
		mm_guard_refund(pages);
	if (expire_range(pages, cause) && timing == MM_DISCARDING)
		expire_shared(cause);
	if (timing == MM_WILL_DISCARD || timing == MM_WILL_UNMAP || timing == MM_WILL_MOVE)
		mm_guard_lift(pages, timing != MM_WILL_DISCARD, &mm_seen.live);
	unlock();
}

void mm_table_begin_move(struct mm_range pages)
{
	table.moves++;
	mm_table_mark(pages, MM_BY_MEMHOOKS, MM_WILL_MOVE);
	mm_uffd_unsplit(pages);
}

void mm_table_end_move(void)
{
	table.moves--;
}

struct unhiding {
	struct mm_range pages;
	bool any;
};

static void unhide(void *record, void *arg)
{
	struct memmon_watch *watch = record;
	struct unhiding *all = arg;
	struct mm_range pages = mm_range_clip(mm_node_range(&watch->node), all->pages);

	/* A stale watch counts too: a cache deregisters only at its next lookup. */
	if (watch->state == MM_FREE || watch->subject.pinning != MM_PINNED_HIDDEN ||
	    watch->life != mm_generation() || mm_range_empty(pages))
		return;
	mm_syscall(SYS_madvise, pages.start, mm_range_len(pages), MADV_DOFORK);
	all->any = true;
}

bool mm_table_unhide(struct mm_range pages)
{
	struct unhiding all = { pages };

	if (!lock_or_doubt())
		return false;
	mm_pool_each(&pool, unhide, &all);
	unlock();
	return all.any;
}

void mm_table_release_all(enum mm_cause cause)
{
	if (!mm_generation() || !lock_or_doubt())
		return;
	expire_all(cause);
	unlock();
}

void mm_table_release_shared(void)
{
	if (!mm_generation() || !mm_seen.shared || !lock_or_doubt())
		return;
	expire_shared(MM_BY_MEMHOOKS);
	unlock();
}

void mm_table_detach(uintptr_t segment)
{
	struct memmon_watch *watch, *next;

	if (!mm_generation() || !mm_seen.shared || !lock_or_doubt())
		return;
	for (watch = TAILQ_FIRST(&table.shared); watch; watch = next) {
		struct mm_range pages = mm_node_range(&watch->node);

		next = TAILQ_NEXT(watch, link);
		if (watch->subject.system_v && watch->subject.attached_at <= segment &&
		    segment < pages.end) {
			mm_table_observe(MM_BY_MEMHOOKS, pages);
			expire(watch, MM_BY_MEMHOOKS);
		}
	}
	unlock();
}

unsigned long mm_table_epoch(void)
{
	return mm_seen.epoch;
}

static int add(struct memmon_watch *watch, struct mm_range pages)
{
	struct mm_subject *subject = &watch->subject;

	if (mm_range_empty(subject->guard)) {
		mm_seen.unguarded++;
	} else {
		int ret;

		/* A wider guard could reach into the range that another thread is moving. */
		if (table.moves && !subject->whole)
			subject->guard = pages;
		ret = mm_guard_add(pages, &subject->guard, subject->whole);
		if (ret) {
			mm_guard_prune(subject->guard, &mm_seen.live);
			return ret;
		}
	}
	watch->linked = subject->shared;
	if (subject->shared) {
		TAILQ_INSERT_TAIL(&table.shared, watch, link);
		mm_seen.shared++;
	}
	watch->life = mm_generation();
	watch->state = MM_LIVE;
	mm_tree_insert(&mm_seen.live, &watch->node, pages);
	return 0;
}

int mm_table_add(const struct mm_subject *subject, struct mm_range pages, unsigned long epoch,
		 struct memmon_watch **watch)
{
	struct memmon_watch *fresh;
	int ret = -EAGAIN;

	lock();
	if (epoch == mm_seen.epoch) {
		fresh = mm_pool_get(&pool);
		ret = -ENOMEM;
		if (fresh) {
			fresh->subject = *subject;
			ret = add(fresh, pages);
			if (ret)
				mm_pool_put(&pool, &fresh->node);
			else
				*watch = fresh;
		}
	}
	unlock();
	return ret;
}

/* A forked child's inherited watches are in none of its lists, and none of them is live. */
static void adopt(struct memmon_watch *watch)
{
	if (watch->life == mm_generation())
		return;
	watch->state = MM_STALE;
	watch->linked = false;
	watch->life = mm_generation();
}

static void discard(struct memmon_watch *watch)
{
	adopt(watch);
	detach(watch, MM_FREE);
	if (table.telling == watch)
		table.telling = NULL;
	mm_pool_put(&pool, &watch->node);
}

int mm_table_remove(struct memmon_watch *watch)
{
	int ret = -EINVAL;

	lock();
	if (watch->state != MM_FREE) {
		discard(watch);
		ret = 0;
	}
	unlock();
	return ret;
}

static void discard_if_of(void *record, void *client)
{
	struct memmon_watch *watch = record;

	if (watch->state != MM_FREE && watch->subject.client == client)
		discard(watch);
}

void mm_table_remove_client(struct memmon *client)
{
	lock();
	mm_pool_each(&pool, discard_if_of, client);
	unlock();
}

void mm_table_expire(struct memmon_watch *watch, enum mm_cause cause, bool urgent)
{
	if (!lock_or_doubt())
		return;
	if (watch->state != MM_FREE)
		adopt(watch);
	if (watch->state == MM_LIVE)
		expire(watch, cause);
	if (urgent && watch->state == MM_STALE && table.telling != watch) {
		detach(watch, MM_STALE);
		watch->round = table.round - 1;
		watch->linked = true;
		TAILQ_INSERT_HEAD(&table.queue, watch, link);
	}
	unlock();
	if (urgent)
		mm_notifier_hurry();
}

bool mm_table_take_stale(struct mm_notice *notice)
{
	struct memmon_watch *watch;

	lock();
	if (table.telling)
		table.telling->state = MM_TOLD;
	watch = TAILQ_FIRST(&table.queue);
	if (watch && watch->round == table.round)
		watch = NULL;
	if (watch) {
		struct memmon *client = watch->subject.client;

		detach(watch, MM_STALE);
		*notice = (struct mm_notice){ client, client->stale, client->context,
					      watch->subject.addr, watch->subject.len };
	}
	table.telling = watch;
	unlock();
	return watch;
}

bool mm_table_next_round(void)
{
	bool busy;

	lock();
	busy = table.busy_round || !TAILQ_EMPTY(&table.queue);
	table.busy_round = false;
	table.round++;
	unlock();
	return busy;
}

void mm_table_reset(void)
{
	memset(&mm_seen, 0, offsetof(struct mm_table_view, observer));
	memset(&table, 0, sizeof(table));
	TAILQ_INIT(&table.shared);
	TAILQ_INIT(&table.queue);
	pool.free = NULL;
	mm_guard_reset();
}
