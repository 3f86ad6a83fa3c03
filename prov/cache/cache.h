/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The cache of a verbs domain's host registrations.
 *
 * An entry is one of verbs' uncached registrations, with a watch. Callers get handles of it. A hit
 * finds the entry without a lock, takes a use of a handle, and only then trusts what it has found:
 * entries and handles are reused, but their memory stays until the domain closes.
 */
#pragma once

#include <rdma/fi_domain.h>
#include <sys/queue.h>

#include "provider.h"

/* FI_MR_DMABUF, of libfabric 1.20; and OFI_MR_NOCACHE, with which rxm registers its pools. */
#define MM_MR_DMABUF (1ULL << 40)
#define MM_MR_NOCACHE (1ULL << 60)

/* A newer libfabric reads members that these headers lack. */
struct mm_mr_attr {
	struct fi_mr_attr attr;
	uint64_t zeros[8];
};

/* What an entry's key allows. The last three include local writes. */
enum mm_rights { MM_READ_ONLY, MM_REMOTE_READ, MM_REMOTE_WRITE, MM_REMOTE_BOTH, MM_RIGHTS };

/* A handle's state is a count of its uses, above three flags. */
enum {
	MM_LIVE = 1, /* it takes new uses; without this, the last use releases it */
	MM_HIT = 2, /* since eviction last looked */
	MM_PARKED = 4, /* the last use puts its entry back on the list for eviction */
	MM_USE = 8,
};

/* One cache line, which as a rule one thread writes. */
struct mm_handle {
	alignas(64) struct fid_mr mr;
	_Atomic uint64_t state;
	struct mm_entry *_Atomic entry; /* NULL in a spare handle that is free */
	struct mm_handle *next; /* of the same entry */
};

struct mm_entry {
	struct mm_handle handle; /* of the thread that had the miss */

	/* What a hit reads. Those that are not atomic, it reads only while it has a use. */
	_Atomic uintptr_t start, end, thread;
	struct mm_entry *_Atomic same_hash;
	struct memmon_watch *watch;
	uint32_t importers; /* their generation, from mm_importers_subscribe() */
	_Atomic uint8_t rights; /* 1 << enum mm_rights */

	bool parked;
	bool excess; /* there was no room, so it counts toward no limit, and lasts while it is open
		      */
	_Atomic bool deregistered;
	uint32_t handles; /* that are not released */
	struct fid_mr *mr;
	struct mm_node node;
	TAILQ_ENTRY(mm_entry) link;
	struct mm_entry *next_doomed;
	uint64_t death; /* the cache's `deaths` before it began to die */
};

TAILQ_HEAD(mm_entries, mm_entry);

/* For all threads but an entry's first. Where none is free, threads share the entry's own. */
#define MM_SPARE_HANDLES 4096

struct mm_cache {
	/* A hit on an entry's first byte reads only these, which stay as they are. */
	struct fi_ops handle_ops;
	struct memmon *client;
	struct mm_entry *_Atomic *buckets; /* by the hash of `start` */
	size_t bucket_count;
	struct mm_handle *_Atomic spares;

	/* No entry lies within another of the same tree. */
	alignas(64) struct mm_tree trees[MM_RIGHTS];

	/* Protects all changes, and comes before the importers lock. No device is called under it.
	 */
	alignas(64) pthread_mutex_t lock;
	struct mm_entries listed; /* for eviction, oldest first; without those that are parked */
	struct mm_entries dying; /* some thread is deregistering them, or has done so */
	struct mm_entries free;
	struct mm_slab *slabs;
	size_t count, size, max_count, max_size; /* of the entries in the trees */
	uint64_t births, deaths; /* entries that were added, and that have begun to die */
	bool stopped; /* callbacks do nothing */
};

/* A domain of verbs, whose operations lead to the copies in here. */
struct mm_domain {
	struct fi_ops_mr mr_ops;
	uint64_t pass_flags; /* a registration with one of these is left to verbs */
	_Atomic bool cached; /* host registrations go to `cache` */
	bool hmem; /* it has FI_HMEM, without which `iface` means nothing */
	bool iwarp;
	bool has_cache;
	bool monitored; /* memmon is the monitor of verbs' own cache */
	bool racy; /* libfabric 2.6 and later: verbs' own cache needs `passing` */
	struct mm_cache cache;

	struct fi_ops fid_ops;
	struct fid_domain *fid;
	struct fi_ops_mr *verbs_mr_ops;
	struct fi_ops *verbs_fid_ops;
	void **monitor_word, *monitor; /* cache.monitors[FI_HMEM_SYSTEM], and verbs' value of it */
	pthread_mutex_t passing; /* held around a lookup in verbs' own cache */
	LIST_ENTRY(mm_domain) link;
	unsigned int forks; /* that had led to this process when it was opened */
};

struct mm_lookup {
	const void *addr;
	size_t len;
	uint64_t access;
	unsigned int rights; /* a bit for each enum mm_rights that serves it */
};

static inline struct mm_range mm_bytes(const void *addr, size_t len)
{
	return (struct mm_range){ (uintptr_t)addr, (uintptr_t)addr + len };
}

static inline struct mm_range mm_entry_bytes(struct mm_entry *entry)
{
	return (struct mm_range){ mm_read_once(&entry->start), mm_read_once(&entry->end) };
}

static inline struct mm_entry *_Atomic *mm_bucket(struct mm_cache *cache, uintptr_t start)
{
	return &cache->buckets[mm_hash(start, cache->bucket_count)];
}

/* hit.c */

extern const struct fi_ops_mr mm_domain_mr_ops;

/* miss.c: registers the range, and caches it if it can. */
int mm_cache_miss(struct mm_domain *domain, const struct mm_lookup *lookup, struct fid_mr **mr,
		  void *context);

/* entries.c */

int mm_cache_open(struct mm_cache *cache, size_t max_count, size_t max_size);

/* Deregisters what it can. Returns false, and keeps its memory, if a registration is still open. */
bool mm_cache_close(struct mm_cache *cache);

/* Ends a use. */
void mm_handle_put(struct mm_cache *cache, struct mm_handle *handle);

/* Makes a free spare handle one of the entry's, unless that would mean waiting. */
void mm_handle_bind(struct mm_cache *cache, struct mm_entry *entry, size_t spare);

/* Takes the entry out of the cache, and ends the caller's use. */
void mm_handle_drop(struct mm_cache *cache, struct mm_handle *handle);

/* A registration that is about to become an entry. */
struct mm_pinned {
	struct mm_range bytes;
	enum mm_rights rights;
	struct fid_mr *mr;
	struct memmon_watch *watch;
	uint32_t importers;
};

/* The next three run under the cache's lock. `doomed` collects what mm_entries_deregister() takes.
 */

/* Returns the new entry's handle, with one use; or NULL without memory. */
struct mm_handle *mm_entry_add(struct mm_cache *cache, const struct mm_pinned *pinned, bool excess);

/* Takes an entry out of the cache. It is deregistered once it has no use. */
void mm_entry_retire(struct mm_cache *cache, struct mm_entry *entry, struct mm_entry **doomed);

/* Waits, for a second at most, until the entries that other threads are deregistering are gone. */
void mm_entries_await(struct mm_cache *cache);

void mm_entries_deregister(struct mm_entry *doomed);

/* evict.c */

/* Under the cache's lock: retires what it replaces and has no room beside, and adds the entry. */
struct mm_handle *mm_cache_insert(struct mm_cache *cache, const struct mm_pinned *pinned,
				  struct mm_entry **doomed);

/* Deregisters unused entries, oldest first, until `bytes` are let go. Returns how many were. */
size_t mm_cache_trim(struct mm_cache *cache, size_t bytes);

/* domains.c */

/* The threads that are short of locked memory. A miss reads it under its cache's lock. */
extern _Atomic unsigned int mm_domains_reclaiming;

void mm_domains_add(struct mm_domain *domain);
void mm_domains_remove(struct mm_domain *domain);

/* Whether a registration failed for what it asked, and not for what others hold. */
static inline bool mm_is_refusal(int error)
{
	return error == -EFAULT || error == -EINVAL || error == -EACCES || error == -EPERM ||
	       error == -ENOSYS || error == -EOPNOTSUPP;
}

/* Has verbs register. If locked memory or keys run out, it makes room in every cache and tries
 * again. */
int mm_domain_register(struct mm_domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
		       struct fid_mr **mr);

/* Leaves host registrations to verbs' own cache from now on, and says why. */
void mm_domain_uncache(struct mm_domain *domain, const char *why);
