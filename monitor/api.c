// SPDX-License-Identifier: BSD-2-Clause
/* The entry points of memmon.h and private.h that deal with clients and watches. */
#include <errno.h>
#include <stdlib.h>

#include "admit.h"
#include "base/base.h"
#include "notifier.h"
#include "source/cuda/cuda.h"
#include "source/libc/hooks.h"
#include "source/userfaultfd/uffd.h"
#include "sources.h"

/* Clients are reused and never freed, so that a closed one can be recognised. */
static struct memmon *closed_first, *closed_last;

/* Starting threads and reading /proc can cancel or set errno; callers expect neither. */
struct entry {
	int cancel_state, saved_errno;
};

static int enter(struct entry *entry)
{
	int ret;

	entry->saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &entry->cancel_state);
	ret = mm_sources_lock();
	if (ret)
		pthread_setcancelstate(entry->cancel_state, NULL);
	return ret;
}

static int leave(const struct entry *entry, int ret)
{
	mm_sources_unlock();
	pthread_setcancelstate(entry->cancel_state, NULL);
	errno = entry->saved_errno;
	return ret;
}

/* A forked child must have begun anew before it touches the table. */
static void ensure_life(void)
{
	struct entry entry;

	if (!mm_generation() && !enter(&entry))
		leave(&entry, 0);
}

/* A newer caller's struct is welcome as long as it leaves the fields that we lack at zero. */
static int check_attr(const struct memmon_attr *attr)
{
	if (attr->size < sizeof(*attr) || (attr->flags & ~MEMMON_CUDA))
		return -EINVAL;
	for (size_t i = sizeof(*attr); i < attr->size; i++)
		if (((const char *)attr)[i])
			return -E2BIG;
	return 0;
}

int memmon_open(const struct memmon_attr *attr, struct memmon **client)
{
	static const struct memmon_attr plain = { .size = sizeof(plain) };
	struct memmon *fresh;
	struct entry entry;
	int ret;

	if (!attr)
		attr = &plain;
	ret = !client ? -EINVAL : check_attr(attr) ?: enter(&entry);
	if (ret)
		return ret;
	fresh = closed_first;
	if (fresh)
		closed_first = fresh->next;
	else
		fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return leave(&entry, -ENOMEM);
	fresh->stale = attr->stale;
	fresh->context = attr->context;
	fresh->next = NULL;
	fresh->open = true;
	mm_sources_hold(attr->flags & MEMMON_CUDA);
	*client = fresh;
	return leave(&entry, 0);
}

static int close_client(struct memmon *client, bool wait)
{
	struct entry entry;

	if (!client || !atomic_exchange(&client->open, false) || enter(&entry))
		return -EINVAL;
	mm_table_remove_client(client);
	if (wait) {
		/* Without the lock: the callback may be asking for a watch. */
		leave(&entry, 0);
		mm_notifier_wait(client);
		enter(&entry);
	}
	*(closed_first ? &closed_last->next : &closed_first) = client;
	closed_last = client;
	mm_sources_drop();
	return leave(&entry, 0);
}

int memmon_close(struct memmon *client)
{
	return close_client(client, true);
}

void memmon_private_abandon(struct memmon *client)
{
	close_client(client, false);
}

static bool wraps(const void *addr, size_t len)
{
	return len > UINTPTR_MAX - (uintptr_t)addr;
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
	return leave(&entry, client->open ? mm_admit(client, addr, len, pinning, watch) : -EINVAL);
}

int memmon_watch(struct memmon *client, const void *addr, size_t len, struct memmon_watch **watch)
{
	return memmon_private_watch(client, addr, len, MM_UNPINNED, watch);
}

int memmon_unwatch(struct memmon_watch *watch)
{
	if (!watch)
		return -EINVAL;
	ensure_life();
	return mm_table_remove(watch);
}

bool memmon_private_valid(struct memmon_watch *watch)
{
	if (watch->state != MM_LIVE || watch->life != mm_generation())
		return false;
	if (mm_hooks_changed() || mm_cuda_changed())
		mm_table_release_all(MM_BY_FLUSH);
	else if ((!watch->subject.by_kernel || mm_uffd_settle()) && mm_table_live(watch))
		return true;
	/* The answer must not turn back to yes. */
	mm_table_expire(watch, MM_BY_FLUSH, false);
	return false;
}

int memmon_valid(struct memmon_watch *watch)
{
	if (!watch || !memmon_private_valid(watch))
		return 0;
	mm_count(&mm_stats->hits[0].shared);
	return 1;
}

enum mm_state memmon_private_state(struct memmon_watch *watch)
{
	return watch->life == mm_generation() ? watch->state : MM_STALE;
}

void memmon_private_expire(struct memmon_watch *watch, enum mm_cause cause)
{
	struct entry entry;

	/* A forked child may have inherited the watch, and has no notifier yet. */
	if (enter(&entry))
		return;
	mm_notifier_start();
	mm_table_expire(watch, cause, true);
	leave(&entry, 0);
}

int memmon_report(const void *addr, size_t len)
{
	if (mm_generation()) {
		mm_count(&mm_stats->reports);
		mm_table_release(mm_pages((uintptr_t)addr, len), MM_BY_IMPORT, MM_REPORTED);
	}
	return 0;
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

struct mm_stats *memmon_private_stats(void)
{
	return mm_stats;
}

bool memmon_private_claim(void)
{
	static atomic_flag claimed = ATOMIC_FLAG_INIT;

	return !atomic_flag_test_and_set(&claimed);
}

/* Only userfaultfd reports from another thread. */
void memmon_private_flush(void)
{
	if (mm_generation() && mm_uffd_running())
		mm_uffd_settle();
}
