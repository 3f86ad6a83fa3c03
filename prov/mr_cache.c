// SPDX-License-Identifier: BSD-2-Clause
/*
 * libfabric's side of the import. Besides notify(), memmon needs two things that libfabric does not
 * export: its lock mm_lock, and the number of caches. Where it cannot find the lock, it
 * purges nothing from a monitor op; where it cannot count, it assumes many caches.
 */
#include <errno.h>
#include <sys/uio.h>

#include "cache.h"

/* Nothing is registered here, so notify() only takes its locks. */
#define NOWHERE ((void *)1)
#define MAX_CACHES 4096
/* Where they cannot be counted. */
#define ASSUMED_CACHES 64

/* struct dlist_entry. An import's fid.context leads to the head of the list of its caches. */
struct list {
	const struct list *volatile next, *volatile previous;
};

static struct fid_mem_monitor *self;
static const struct list *caches;
static pthread_mutex_t *mm_lock;
static bool is_recursive;

/* Comes before libfabric's lock. It keeps mm_mr_cache_finish() from returning during a notify(). */
static pthread_mutex_t notifying = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool finished;

void mm_mr_cache_init(struct fid_mem_monitor *monitor)
{
	self = monitor;
}

void mm_mr_cache_notify(uintptr_t addr)
{
	pthread_mutex_lock(&notifying);
	if (!finished) {
		/* mm_lock comes before mm_list_rwlock here, as it does inside a monitor op. */
		if (is_recursive)
			pthread_mutex_lock(mm_lock);
		self->import_ops->notify(self, (void *)addr, 1);
		if (is_recursive)
			pthread_mutex_unlock(mm_lock);
	}
	pthread_mutex_unlock(&notifying);
}

void mm_mr_cache_synchronize(void)
{
	mm_mr_cache_notify((uintptr_t)NOWHERE);
}

void mm_mr_cache_finish(void)
{
	struct timespec deadline;

	finished = true;
	/* The wait is bounded: exit() may have interrupted the holder of libfabric's lock. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	if (!pthread_mutex_timedlock(&notifying, &deadline))
		pthread_mutex_unlock(&notifying);
}

static void lock_once(void)
{
	self->import_ops->notify(self, NOWHERE, 1);
}

/*
 * notify() takes mm_lock, which a monitor op's caller holds. Unlocking it in valid() would let
 * another thread free the entry that the op is about. So where purges happen in lookups, and for
 * opx, the mutex is made recursive, which adds a tenth to a hit. That is safe only now: libfabric
 * is still starting, and no other thread can be using it.
 */
void mm_mr_cache_attach(bool make_recursive)
{
	pthread_mutexattr_t recursive;

	mm_lock = memmon_private_find_mutex(&mm_libfabric.object, lock_once);
	if (!mm_lock || !make_recursive)
		return;
	if (pthread_mutex_destroy(mm_lock)) {
		mm_lock = NULL;
		return;
	}
	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(mm_lock, &recursive);
	pthread_mutexattr_destroy(&recursive);
	is_recursive = true;
}

pthread_mutex_t *mm_mr_cache_lock(void)
{
	return mm_lock;
}

/* glibc puts the owner in the mutex. */
static __attribute__((no_sanitize_thread)) bool caller_holds_lock(void)
{
	return mm_lock->__data.__owner == syscall(SYS_gettid);
}

/*
 * notify() takes mm_list_rwlock for reading before mm_lock, and a recursive call reverses that
 * order. This cannot deadlock: readers share the rwlock, and its writers never take mm_lock while
 * they hold it. subscribe() may unlock instead: its entry is in use, so nobody frees it, and
 * libfabric has finished inserting it. That does not hold for opx, the provider of hfi1 devices.
 */
bool mm_mr_cache_notify_locked(uintptr_t addr)
{
	if (!is_recursive && (!caller_holds_lock() || pthread_mutex_unlock(mm_lock)))
		return false;
	self->import_ops->notify(self, (void *)addr, 1);
	if (!is_recursive)
		pthread_mutex_lock(mm_lock);
	return true;
}

/* Another thread may be closing a domain, so a link is read by the kernel, which cannot crash. */
static bool read_link(const struct list *link, struct list *copy)
{
	struct iovec to = { copy, sizeof(*copy) }, from = { (void *)link, sizeof(*link) };

	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof(*copy);
}

/* Returns 0 unless the links form a ring. */
static size_t count_links(const struct list *head)
{
	const struct list *at = head;
	struct list link, next;

	if (!read_link(head, &link))
		return 0;
	for (size_t count = 0; count <= MAX_CACHES; count++) {
		if (!read_link(link.next, &next) || next.previous != at)
			return 0;
		if (link.next == head)
			return count;
		at = link.next;
		link = next;
	}
	return 0;
}

size_t mm_mr_cache_count(void)
{
	int saved_errno = errno;
	size_t count = count_links(self->fid.context);

	if (count)
		caches = self->fid.context;
	errno = saved_errno;
	return count ?: ASSUMED_CACHES;
}

__attribute__((no_sanitize_thread)) bool mm_mr_cache_is_single(void)
{
	return caches && caches->next != caches && caches->next == caches->previous;
}
