// SPDX-License-Identifier: BSD-2-Clause
/*
 * The index of watches, and their states. A watch is in the tree `live` until a release makes it
 * stale, then in the tree `stale` until its client frees it, and meanwhile passes through a queue.
 */
#include <errno.h>

#include "core.h"

/* Another mapping of the same memory can discard the pages of these kinds. */
#define SHARED_KINDS (MM_SHARED | MM_HUGE | MM_SEGMENT | MM_FILE | MM_NVIDIA)

struct record {
	struct mm_node node;
	struct memmon_watch watch;
};

struct mm_table mm_table;

/*
 * The table lock protects both trees, every watch, the queues, the fields below, and what sources
 * keep for watches. It comes after the control lock; only the VMA lock is taken under it.
 */
static alignas(64) struct {
	struct mm_mutex lock;
	struct mm_tree stale;
	struct mm_watch_list shared;
	const char *_Atomic flush_reason;
} table;

static struct mm_pool pool = { .record_size = sizeof(struct record) };

static struct mm_node *node_of(struct memmon_watch *watch)
{
	return (struct mm_node *)((char *)watch - offsetof(struct record, watch));
}

static struct memmon_watch *watch_of(void *node)
{
	return &((struct record *)node)->watch;
}

static struct mm_range pages_of(struct memmon_watch *watch)
{
	return mm_node_range(node_of(watch));
}

static void count_pinned(struct memmon_watch *watch, bool more)
{
	uint64_t size = mm_range_len(pages_of(watch)), pinned = mm_read_once(&mm_stats->pinned);

	if (watch->pinning == MM_UNPINNED)
		return;
	pinned = more ? pinned + size : pinned - size;
	mm_write_once(&mm_stats->pinned, pinned);
	if (pinned > mm_read_once(&mm_stats->peak_pinned))
		mm_write_once(&mm_stats->peak_pinned, pinned);
}

static void leave_live(struct memmon_watch *watch, enum mm_state next)
{
	/* The state goes first: a release that finds the tree empty must leave nothing valid. */
	atomic_store_explicit(&watch->state, (uint8_t)next, memory_order_release);
	mm_tree_remove(&mm_table.live, node_of(watch));
	if (watch->linked) {
		TAILQ_REMOVE(&table.shared, watch, link);
		mm_table.shared--;
	}
	watch->linked = false;
}

static void expire(struct memmon_watch *watch, enum mm_cause cause)
{
	leave_live(watch, MM_WATCH_STALE);
	mm_tree_insert(&table.stale, node_of(watch), pages_of(watch));
	mm_count(&mm_stats->invalidated[cause]);
	MM_FOR_SOURCES(id, watch->sources)
		if (mm_table.sources[id]->expire)
			mm_table.sources[id]->expire(watch, pages_of(watch));
	mm_queue_add(watch);
}

/* Returns whether any of the watches was of shared memory. */
static bool expire_range(struct mm_range pages, enum mm_cause cause)
{
	bool shared = false;

	for (struct mm_node *node; (node = mm_tree_first(&mm_table.live, pages));) {
		shared |= watch_of(node)->linked;
		expire(watch_of(node), cause);
	}
	return shared;
}

static void tell_listeners(struct mm_range pages, enum mm_timing timing)
{
	MM_FOR_SOURCES(id, mm_table.listeners)
		if (mm_table.sources[id]->release)
			mm_table.sources[id]->release(pages, timing);
}

/* The observer hears of no pages here, so the trace must learn that it may have missed some. */
static void flush_shared(enum mm_cause cause)
{
	if (!TAILQ_EMPTY(&table.shared))
		mm_count(&mm_stats->shared_flushes);
	while (!TAILQ_EMPTY(&table.shared))
		expire(TAILQ_FIRST(&table.shared), cause);
}

static void flush(enum mm_cause cause, const char *why)
{
	if (mm_read_once(&mm_table.live.root))
		table.flush_reason = why;
	mm_table.flushes++;
	flush_shared(cause);
	expire_range(MM_EVERYTHING, cause);
	tell_listeners(MM_EVERYTHING, MM_REPORTED);
}

static void serve_flush_requests(void)
{
	unsigned long requests = mm_table.flush_requests;

	if (requests == mm_read_once(&mm_table.flush_requests_served))
		return;
	flush(MM_BY_FLUSH, "a release could not get the table lock, or took an alias");
	mm_table.flush_requests_served = requests;
}

void mm_table_lock(void)
{
	mm_mutex_lock(&table.lock, MM_TABLE_LOCK);
	serve_flush_requests();
}

void mm_table_request_flush(void)
{
	mm_table.flush_requests++;
	mm_wake_notifier(false);
}

bool mm_table_timedlock(void)
{
	if (mm_mutex_timedlock(&table.lock, MM_TABLE_LOCK))
		return true;
	mm_table_request_flush();
	return false;
}

void mm_table_unlock(void)
{
	serve_flush_requests();
	mm_mutex_unlock(&table.lock, MM_TABLE_LOCK);
}

void mm_table_mark(struct mm_range pages, enum mm_cause cause, enum mm_timing timing)
{
	if (!mm_table_timedlock())
		return;
	tell_listeners(pages, timing);
	if (expire_range(pages, cause) && timing == MM_DISCARDING)
		flush_shared(cause);
	mm_table_unlock();
}

void mm_table_flush(enum mm_cause cause, const char *why)
{
	if (!mm_generation() || !mm_table_timedlock())
		return;
	flush(cause, why);
	mm_table_unlock();
}

const char *mm_table_flush_reason(void)
{
	return mm_read_once(&table.flush_reason) ? atomic_exchange(&table.flush_reason, NULL)
						 : NULL;
}

void mm_table_flush_shared(enum mm_cause cause)
{
	if (!mm_generation() || !mm_table.shared || !mm_table_timedlock())
		return;
	flush_shared(cause);
	mm_table_unlock();
}

void mm_table_listen(enum mm_cause source, bool on)
{
	if (on)
		mm_table.listeners |= MM_SOURCE(source);
	else
		mm_table.listeners &= ~MM_SOURCE(source);
}

void mm_table_mapped(const struct mm_new_mapping *mapping)
{
	MM_FOR_SOURCES(id, mm_table.listeners)
		if (mm_table.sources[id]->mapped)
			mm_table.sources[id]->mapped(mapping);
}

bool mm_table_let_go(struct mm_range pages)
{
	bool done = false;

	MM_FOR_SOURCES(id, mm_table.listeners) {
		if (!mm_table.sources[id]->let_go)
			continue;
		if (!mm_table.sources[id]->let_go(pages))
			return false;
		done = true;
	}
	return done;
}

struct visit {
	mm_watch_visitor *function;
	void *arg;
};

static bool visit_node(struct mm_node *node, void *arg)
{
	struct visit *visit = arg;

	visit->function(watch_of(node), mm_node_range(node), visit->arg);
	return true;
}

void mm_table_each(struct mm_range range, mm_watch_visitor *visit, void *arg)
{
	mm_tree_each(&mm_table.live, range, visit_node, &(struct visit){ visit, arg });
	mm_tree_each(&table.stale, range, visit_node, &(struct visit){ visit, arg });
}

static void unsubscribe(struct memmon_watch *watch, struct mm_range pages)
{
	MM_FOR_SOURCES(id, watch->sources)
		if (mm_table.sources[id]->unsubscribe)
			mm_table.sources[id]->unsubscribe(watch, pages);
}

static enum mm_reason subscribe(struct mm_request *request)
{
	MM_FOR_SOURCES(id, request->watch.sources) {
		const struct mm_source *source = mm_table.sources[id];
		enum mm_reason reason =
			source->subscribe ? source->subscribe(request) : MM_ACCEPTED;

		if (reason != MM_ACCEPTED)
			return reason;
		if (source->valid)
			request->watch.checks |= (uint8_t)(request->watch.sources & MM_SOURCE(id));
	}
	return MM_ACCEPTED;
}

static struct memmon_watch *insert(struct record *record, const struct mm_request *request)
{
	struct memmon_watch *watch = &record->watch;

	*watch = request->watch;
	watch->generation = mm_generation();
	watch->kind = (uint16_t)request->region.kind;
	watch->indexed = true;
	watch->linked = watch->kind & SHARED_KINDS;
	if (watch->linked) {
		TAILQ_INSERT_TAIL(&table.shared, watch, link);
		mm_table.shared++;
	}
	atomic_store_explicit(&watch->state, MM_WATCH_LIVE, memory_order_release);
	mm_tree_insert(&mm_table.live, &record->node, request->region.pages);
	count_pinned(watch, true);
	return watch;
}

enum mm_reason mm_table_add(struct mm_request *request, unsigned long flushes,
			    struct memmon_watch **watch)
{
	enum mm_reason reason = MM_TRY_AGAIN;
	struct record *record = NULL;

	mm_table_lock();
	if (flushes == mm_table.flushes) {
		record = mm_pool_get(&pool);
		reason = record ? subscribe(request) : MM_NO_RESOURCES;
	}
	if (reason == MM_ACCEPTED) {
		*watch = insert(record, request);
	} else {
		unsubscribe(&request->watch, request->region.pages);
		if (record)
			mm_pool_put(&pool, &record->node);
	}
	mm_table_unlock();
	return reason;
}

void mm_table_cancel(struct mm_request *request)
{
	if (!request->watch.sources)
		return;
	mm_table_lock();
	unsubscribe(&request->watch, request->region.pages);
	mm_table_unlock();
}

/* A watch that a forked child has inherited is stale, and in none of the child's trees or lists. */
static void adopt(struct memmon_watch *watch)
{
	if (watch->generation == mm_generation())
		return;
	watch->state = MM_WATCH_STALE;
	watch->linked = watch->indexed = false;
	watch->sources = 0;
	watch->pinning = MM_UNPINNED;
	watch->generation = mm_generation();
}

static void discard(struct memmon_watch *watch)
{
	adopt(watch);
	count_pinned(watch, false);
	if (watch->state == MM_WATCH_LIVE) {
		leave_live(watch, MM_WATCH_FREE);
	} else {
		mm_write_once(&watch->state, MM_WATCH_FREE);
		mm_queue_remove(watch);
		if (watch->indexed)
			mm_tree_remove(&table.stale, node_of(watch));
	}
	unsubscribe(watch, pages_of(watch));
	mm_pool_put(&pool, node_of(watch));
}

int mm_table_remove(struct memmon_watch *watch)
{
	int ret = -EINVAL;

	mm_table_lock();
	if (watch->state != MM_WATCH_FREE) {
		discard(watch);
		ret = 0;
	}
	mm_table_unlock();
	return ret;
}

static void discard_if_of(void *record, void *client)
{
	struct memmon_watch *watch = watch_of(record);

	if (watch->state != MM_WATCH_FREE && watch->client == client)
		discard(watch);
}

void mm_table_remove_client(struct memmon *client)
{
	mm_table_lock();
	mm_pool_each(&pool, discard_if_of, client);
	mm_table_unlock();
}

void mm_table_cancel_callbacks(struct memmon *client)
{
	mm_table_lock();
	client->stale = NULL;
	mm_table_unlock();
}

void mm_table_expire(struct memmon_watch *watch, enum mm_cause cause)
{
	if (!mm_table_timedlock())
		return;
	if (watch->state != MM_WATCH_FREE)
		adopt(watch);
	if (watch->state == MM_WATCH_LIVE)
		expire(watch, cause);
	mm_table_unlock();
}

void mm_table_reset(const struct mm_source *const *sources)
{
	mm_observer *observer = mm_table.observer;
	bool fork_safety = mm_table.fork_safety;

	memset(&mm_table, 0, sizeof(mm_table));
	mm_table.sources = sources;
	mm_table.observer = observer;
	mm_table.fork_safety = fork_safety;
	memset(&table, 0, sizeof(table));
	TAILQ_INIT(&table.shared);
	mm_queue_reset();
	pool.free = NULL;
}
