// SPDX-License-Identifier: BSD-2-Clause
/*
 * libfabric's side of the import. Besides notify(), memmon needs two things that libfabric does not
 * export: its lock mm_lock, and the number of caches. Both are found by looking, and are done
 * without where they do not look as expected.
 */
#include <errno.h>
#include <sys/uio.h>

#include "cache.h"

#define MAX_SEARCHES 16
#define MAX_SEARCHED_SIZE (64UL << 20)
#define MAX_CACHES 4096
/* Where they cannot be counted. */
#define ASSUMED_CACHES 64

/* struct dlist_entry. An import's fid.context leads to the head of the list of its caches. */
struct list {
	const struct list *volatile next, *volatile previous;
};

static struct fid_mem_monitor *self;
static const struct list *caches;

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
	if (!finished)
		self->import_ops->notify(self, (void *)addr, 1);
	pthread_mutex_unlock(&notifying);
}

void mm_mr_cache_synchronize(void)
{
	/* Nothing is registered at this address, so notify() only takes the lock. */
	mm_mr_cache_notify(1);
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

struct search {
	pid_t owner;
	size_t matches;
	pthread_mutex_t *match;
};

static __attribute__((no_sanitize_address, no_sanitize_thread)) void
search_data(struct mm_range data, struct search *search)
{
	uintptr_t at = mm_range_round(0, data.start, alignof(pthread_mutex_t)).end;

	for (; at + sizeof(pthread_mutex_t) <= data.end; at += alignof(pthread_mutex_t)) {
		const volatile pthread_mutex_t *mutex = (void *)at;

		if (mutex->__data.__owner == search->owner && mutex->__data.__lock > 0 &&
		    mutex->__data.__lock <= 2 && !mutex->__data.__count &&
		    mutex->__data.__nusers == 1 && mutex->__data.__kind == PTHREAD_MUTEX_TIMED_NP) {
			search->match = (void *)at;
			search->matches++;
		}
	}
}

/* mm_lock lies in the same segment as the import's context, since both are globals. */
static int find_data(struct dl_phdr_info *object, size_t size, void *data)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)self->fid.context - start < segment->p_memsz) {
			*(struct mm_range *)data =
				(struct mm_range){ start, start + segment->p_memsz };
			return 1;
		}
	}
	return 0;
}

/*
 * glibc records a mutex's owner, and the caller holds mm_lock. So if libfabric's data has exactly
 * one mutex that this thread owns, that is the one.
 */
pthread_mutex_t *mm_mr_cache_lock(void)
{
	static pthread_mutex_t *lock;
	static int searches;
	struct search search = { 0 };
	struct mm_range data;

	if (lock || searches == MAX_SEARCHES)
		return lock;
	searches++;
	search.owner = (pid_t)syscall(SYS_gettid);
	if (dl_iterate_phdr(find_data, &data) && mm_range_len(data) <= MAX_SEARCHED_SIZE)
		search_data(data, &search);
	if (search.matches == 1)
		lock = search.match;
	return lock;
}

/*
 * notify() takes mm_lock, so the mutex is recursive for the length of the call. Unlocking it
 * instead would let another thread free the entry that the callback is about. These fields are
 * glibc's ABI, as PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP sets the kind; a waiter of either kind
 * sleeps alike.
 */
__attribute__((no_sanitize_thread)) void mm_mr_cache_notify_locked(uintptr_t addr)
{
	volatile pthread_mutex_t *lock = mm_mr_cache_lock();

	lock->__data.__count = 1;
	lock->__data.__kind = PTHREAD_MUTEX_RECURSIVE_NP;
	self->import_ops->notify(self, (void *)addr, 1);
	lock->__data.__kind = PTHREAD_MUTEX_TIMED_NP;
	lock->__data.__count = 0;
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
