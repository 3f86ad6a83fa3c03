// SPDX-License-Identifier: BSD-2-Clause
/* The entry points of memmon.h and private.h. */
#include <errno.h>
#include <stdlib.h>

#include "monitor.h"

/* Under the control lock. The client that was closed longest ago is reused first. */
static struct memmon *closed_first, *closed_last;

/* Starting threads and reading /proc can cancel or set errno; callers expect neither. */
struct entry {
	int cancel_state, saved_errno;
};

static void shield(struct entry *entry)
{
	entry->saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &entry->cancel_state);
}

static int unshield(const struct entry *entry, int ret)
{
	pthread_setcancelstate(entry->cancel_state, NULL);
	errno = entry->saved_errno;
	return ret;
}

static int enter(struct entry *entry)
{
	int ret;

	shield(entry);
	ret = mm_control_lock();
	return ret ? unshield(entry, ret) : 0;
}

static int leave(const struct entry *entry, int ret)
{
	mm_control_unlock();
	return unshield(entry, ret);
}

/* A forked child must have a generation before it touches the table. */
static void ensure_generation(void)
{
	struct entry entry;

	if (!mm_generation() && !enter(&entry))
		leave(&entry, 0);
}

/* A newer caller's struct is welcome as long as it leaves the fields that we lack at zero. */
static int check_attr(const struct memmon_attr *attr)
{
	if (attr->size < sizeof(*attr) || (attr->flags & ~(MEMMON_CUDA | MEMMON_PIN)))
		return -EINVAL;
	for (size_t i = sizeof(*attr); i < attr->size; i++)
		if (((const char *)attr)[i])
			return -E2BIG;
	return 0;
}

static struct memmon *new_client(void)
{
	struct memmon *client = closed_first;

	if (client) {
		closed_first = client->next;
		return client;
	}
	client = aligned_alloc(alignof(struct memmon), sizeof(*client));
	if (!client)
		return NULL;
	*client = (struct memmon){ .older = mm_clients };
	TAILQ_INIT(&client->queue);
	mm_clients = client;
	return client;
}

int memmon_open(const struct memmon_attr *attr, struct memmon **client)
{
	static const struct memmon_attr defaults = { .size = sizeof(defaults) };
	struct memmon *fresh;
	struct entry entry;
	int ret;

	if (!attr)
		attr = &defaults;
	ret = !client ? -EINVAL : check_attr(attr) ?: enter(&entry);
	if (ret)
		return ret;
	fresh = new_client();
	if (!fresh)
		return leave(&entry, -ENOMEM);
	fresh->stale = attr->stale;
	fresh->context = attr->context;
	fresh->pinning = attr->flags & MEMMON_PIN ? MM_WILL_PIN : MM_UNPINNED;
	fresh->next = NULL;
	fresh->open = true;
	mm_sources_get(attr->flags & MEMMON_CUDA);
	*client = fresh;
	return leave(&entry, 0);
}

int memmon_close(struct memmon *client)
{
	struct entry entry;

	if (!client || !atomic_exchange(&client->open, false) || enter(&entry))
		return -EINVAL;
	mm_table_cancel_callbacks(client);
	/* The control lock is dropped, since the callback may be asking for a watch. */
	leave(&entry, 0);
	mm_notifier_wait(client);
	enter(&entry);
	/* Only now: the callback may have used its watch, whose record another client gets next. */
	mm_table_remove_client(client);
	*(closed_first ? &closed_last->next : &closed_first) = client;
	closed_last = client;
	mm_sources_put();
	return leave(&entry, 0);
}

static bool wraps(const void *addr, size_t len)
{
	return len > UINTPTR_MAX - (uintptr_t)addr;
}

static int error_for(enum mm_reason reason)
{
	switch (reason) {
	case MM_ACCEPTED:
		return 0;
	case MM_NO_SOURCE:
	case MM_BAD_SETTING:
	case MM_HMM:
		return -ENODEV;
	case MM_UNMAPPED:
		return -EFAULT;
	case MM_OTHER_USERFAULTFD:
		return -EBUSY;
	case MM_MAP_COUNT:
	case MM_NO_RESOURCES:
		return -ENOMEM;
	case MM_TRY_AGAIN:
		return -EAGAIN;
	default:
		return -ENOTSUP;
	}
}

int memmon_private_watch(struct memmon *client, const void *addr, size_t len,
			 enum mm_pinning pinning, struct memmon_watch **watch)
{
	struct entry entry;
	int ret;

	if (!client || !watch || !len || wraps(addr, len))
		return -EINVAL;
	ret = enter(&entry);
	if (ret)
		return ret;
	ret = client->open ? error_for(mm_admit(client, addr, len, pinning, watch)) : -EINVAL;
	return leave(&entry, ret);
}

int memmon_watch(struct memmon *client, const void *addr, size_t len, struct memmon_watch **watch)
{
	return client ? memmon_private_watch(client, addr, len, client->pinning, watch) : -EINVAL;
}

int memmon_unwatch(struct memmon_watch *watch)
{
	if (!watch)
		return -EINVAL;
	ensure_generation();
	return mm_table_remove(watch);
}

/* Acquire: a source that lets go of a watch has marked it first, if it had to. */
static inline uint8_t checks_of(struct memmon_watch *watch)
{
	return __atomic_load_n(&watch->checks, __ATOMIC_ACQUIRE);
}

static bool sources_agree(struct memmon_watch *watch, uint8_t checks, struct mm_range bytes)
{
	MM_FOR_SOURCES(id, checks)
		if (!mm_sources[id]->valid(watch, bytes))
			return false;
	return true;
}

/* The rest of a hit, for a stale watch, a changed patch, a pending flush, or a valid() op. */
static __attribute__((noinline)) int is_valid_after_all(struct memmon_watch *watch,
							const void *addr, size_t len, bool patched)
{
	uint8_t checks = checks_of(watch);

	if (watch->state != MM_WATCH_LIVE)
		return 0;
	if (patched) {
		mm_table_flush(MM_BY_FLUSH, "another patcher has written to a hooked function");
	} else if (sources_agree(watch, checks, mm_range_round((uintptr_t)addr, len, 1)) &&
		   mm_table_live(watch)) {
		mm_count_hit_slowly(checks);
		return 1;
	}
	/* The answer must not turn back to yes. */
	mm_table_expire(watch, MM_BY_FLUSH);
	return 0;
}

static inline __attribute__((always_inline)) int is_valid(struct memmon_watch *watch,
							  const void *addr, size_t len)
{
	bool patched;

	if (__builtin_expect(watch->generation != mm_generation(), 0))
		return 0;
	patched = mm_patches_changed();
	if (__builtin_expect(patched || checks_of(watch) || !mm_table_live(watch), 0))
		return is_valid_after_all(watch, addr, len, patched);
	mm_count_hit();
	return 1;
}

int memmon_valid(struct memmon_watch *watch)
{
	return watch && is_valid(watch, watch->addr, watch->len);
}

int memmon_valid_range(struct memmon_watch *watch, const void *addr, size_t len)
{
	/* An address below the watch's wraps around. */
	if (!watch || !len || len > watch->len ||
	    (uintptr_t)addr - (uintptr_t)watch->addr > watch->len - len)
		return 0;
	return is_valid(watch, addr, len);
}

static __attribute__((noinline)) int progress(struct memmon *client)
{
	struct entry entry;

	ensure_generation();
	shield(&entry);
	mm_notifier_progress(client);
	return unshield(&entry, 0);
}

int memmon_progress(struct memmon *client)
{
	if (__builtin_expect(!client || !mm_read_once(&client->open), 0))
		return -EINVAL;
	return __builtin_expect(!client->due, 1) ? 0 : progress(client);
}

bool memmon_private_live(struct memmon_watch *watch)
{
	return watch->generation == mm_generation() && mm_table_live(watch);
}

void memmon_private_expire(struct memmon_watch *watch, enum mm_cause cause)
{
	struct entry entry;

	/* A forked child may have inherited the watch, and has no notifier yet. */
	if (enter(&entry))
		return;
	if (watch->client->stale)
		mm_notifier_start();
	mm_table_expire(watch, cause);
	mm_notifier_hurry();
	leave(&entry, 0);
}

struct overlaps {
	struct memmon *client;
	struct mm_range bytes;
	struct mm_watched *list;
	size_t count, max;
};

static void list_overlap(struct memmon_watch *watch, struct mm_range pages, void *arg)
{
	struct mm_range bytes = { (uintptr_t)watch->addr, (uintptr_t)watch->addr + watch->len };
	struct overlaps *overlaps = arg;

	if ((overlaps->client ? watch->client != overlaps->client
			      : watch->pinning == MM_UNPINNED) ||
	    !mm_range_overlaps(bytes, overlaps->bytes))
		return;
	if (overlaps->count < overlaps->max)
		overlaps->list[overlaps->count] =
			(struct mm_watched){ bytes, watch->state == MM_WATCH_LIVE };
	overlaps->count++;
}

size_t memmon_private_overlaps(struct memmon *client, struct mm_range bytes,
			       struct mm_watched *list, size_t max)
{
	struct overlaps overlaps = { client, bytes, list, 0, max };

	ensure_generation();
	mm_table_lock();
	mm_table_each(bytes, list_overlap, &overlaps);
	mm_table_unlock();
	return overlaps.count;
}

int memmon_report(const void *addr, size_t len)
{
	if (mm_generation()) {
		mm_count(&mm_stats->reports);
		mm_table_release(mm_pages((uintptr_t)addr, len), MM_BY_IMPORT, MM_REPORTED);
	}
	return 0;
}

int memmon_flush(const void *addr, size_t len)
{
	struct entry entry;

	memmon_report(addr, len);
	if (!mm_generation() || !len)
		return 0;
	shield(&entry);
	return unshield(&entry, mm_notifier_flush(mm_pages((uintptr_t)addr, len)));
}

static uint64_t sum(_Atomic uint64_t *counters, size_t count)
{
	uint64_t total = 0;

	while (count--)
		total += counters[count];
	return total;
}

int memmon_counters(struct memmon_counters *counters)
{
	if (!counters || counters->size < sizeof(*counters))
		return -EINVAL;
	*counters = (struct memmon_counters){ .size = sizeof(*counters) };
	if (!mm_generation())
		return 0;
	counters->watches = mm_stats->watches;
	counters->declined = sum(mm_stats->declined, MM_REASONS);
	counters->hits = mm_stats_hits(mm_stats);
	counters->invalidations = sum(mm_stats->invalidated, MM_CAUSES);
	counters->reports = mm_stats->reports;
	return 0;
}

void memmon_private_count(enum mm_reason reason, const void *addr, size_t len)
{
	ensure_generation();
	if (reason == MM_ACCEPTED)
		mm_count(&mm_stats->watches);
	else
		mm_stats_decline(reason, addr, len, NULL);
}

void memmon_private_drain(void)
{
	for (size_t i = 0; i < MM_SOURCES && mm_generation(); i++)
		if (mm_sources[i]->drain)
			mm_sources[i]->drain();
}

void memmon_private_observe(mm_observer *observer)
{
	mm_table.observer = observer;
}

void memmon_private_importers(bool any)
{
	mm_import_set_running(any);
}

bool memmon_private_bypasses(const char *path, char *what, size_t size)
{
	return mm_libc_file_bypasses(path, what, size);
}

bool memmon_private_saw_dontfork(struct mm_range range)
{
	return mm_libc_saw_dontfork(range);
}

void memmon_private_fork_safety(void)
{
	mm_table.fork_safety = true;
}
