// SPDX-License-Identifier: BSD-2-Clause
/*
 * Has libfabric drop stale entries, so that their pages are unpinned; valid() turns them away in
 * any case. notify() takes libfabric's global lock, so no monitor op calls it.
 */
#include <errno.h>

#include "cache/verbs.h"
#include "import.h"

#define MAX_OVERLAPS 16
#define MAX_STEPS 8
#define MAX_CACHES 4096
/* Where they cannot be counted. */
#define ASSUMED_CACHES 64

/* struct dlist_entry. An import's fid.context leads to the head of the list of its caches. */
struct list {
	const struct list *volatile next, *volatile previous;
};

static struct fid_mem_monitor *self;
static const struct list *_Atomic caches;

/* Comes before verbs' domains. It keeps mm_purge_finish() from returning during a notify(). */
static pthread_mutex_t notifying = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool finished;

void mm_purge_init(struct fid_mem_monitor *monitor)
{
	self = monitor;
}

/* The end of a live watch at this byte; 0 if there is none. */
static uintptr_t live_at(struct memmon *client, uintptr_t byte)
{
	struct mm_watched list[MAX_OVERLAPS];
	size_t count = memmon_private_overlaps(client, (struct mm_range){ byte, byte + 1 }, list,
					       MM_COUNT(list));

	for (size_t i = 0; i < mm_min(count, MM_COUNT(list)); i++)
		if (list[i].live)
			return list[i].bytes.end;
	return 0;
}

/* notify() drops every entry that shares a byte with its range, so it is given only one. */
static uintptr_t choose_byte(struct memmon *client, struct mm_range bytes)
{
	uintptr_t byte = bytes.start, next;

	for (int step = 0; step < MAX_STEPS && byte < bytes.end; step++, byte = next) {
		next = live_at(client, byte);
		if (!next)
			return byte;
	}
	return bytes.start;
}

void mm_purge(struct memmon *client, struct mm_range bytes)
{
	bool racy = mm_libfabric.version >= FI_VERSION(2, 6);
	uintptr_t byte = choose_byte(client, bytes);

	pthread_mutex_lock(&notifying);
	if (racy)
		mm_domains_lock();
	if (!finished)
		self->import_ops->notify(self, (void *)byte, 1);
	if (racy)
		mm_domains_unlock();
	pthread_mutex_unlock(&notifying);
}

void mm_purge_finish(void)
{
	finished = true;
	if (mm_lock_briefly(&notifying))
		pthread_mutex_unlock(&notifying);
}

/* Returns 0 unless the links form a ring. Another thread may be closing a domain. */
static size_t count_links(struct mm_peek *peek, const struct list *head)
{
	const struct list *at = head, *next, *back;

	for (size_t count = 0; count <= MAX_CACHES; count++, at = next) {
		if (!mm_peek(peek, &next, (const void *)&at->next) || !next ||
		    !mm_peek(peek, &back, (const void *)&next->previous) || back != at)
			return 0;
		if (next == head)
			return count;
	}
	return 0;
}

size_t mm_caches_count(void)
{
	int saved_errno = errno;
	struct mm_peek peek;
	size_t count = 0;

	if (mm_peek_open(&peek)) {
		count = count_links(&peek, self->fid.context);
		mm_peek_close(&peek);
	}
	if (count)
		caches = self->fid.context;
	errno = saved_errno;
	return count ?: ASSUMED_CACHES;
}

__attribute__((no_sanitize_thread)) bool mm_caches_single(void)
{
	const struct list *head = caches;

	return head && head->next != head && head->next == head->previous;
}
