// SPDX-License-Identifier: BSD-2-Clause
/* A domain's fi_mr_reg(). A hit takes no lock, and writes only its thread's handle and counter. */
#include <stdlib.h>

#include "cache.h"
#include "import/import.h"

/* A chain that is being changed can lead anywhere. The trees find what this gives up on. */
#define MAX_CHAIN 8

#define ALWAYS_INLINE inline __attribute__((always_inline))

static ALWAYS_INLINE unsigned int rights_for(const struct mm_domain *domain, uint64_t access)
{
	/* iWARP writes the answer to an RDMA read as a remote write. */
	bool written = access & (FI_REMOTE_WRITE | (domain->iwarp ? FI_READ : 0));
	unsigned int rights = 1U << MM_REMOTE_READ;

	if (written)
		return 1U << (access & FI_REMOTE_READ ? MM_REMOTE_BOTH : MM_REMOTE_WRITE);
	if (!(access & (FI_RECV | FI_READ)))
		rights |= 1U << MM_READ_ONLY;
	if (!(access & FI_REMOTE_READ))
		rights |= 1U << MM_REMOTE_WRITE | 1U << MM_REMOTE_BOTH;
	return rights;
}

static ALWAYS_INLINE bool serves(struct mm_entry *entry, const struct mm_lookup *lookup)
{
	return mm_range_contains(mm_entry_bytes(entry), mm_bytes(lookup->addr, lookup->len)) &&
	       (mm_read_once(&entry->rights) & lookup->rights);
}

static ALWAYS_INLINE struct mm_entry *find_by_hash(struct mm_cache *cache,
						   const struct mm_lookup *lookup)
{
	struct mm_entry *entry = *mm_bucket(cache, (uintptr_t)lookup->addr);

	for (int steps = 0; entry && steps < MAX_CHAIN; entry = entry->same_hash, steps++)
		if (serves(entry, lookup))
			return entry;
	return NULL;
}

/* Clears `sure` if a change to a tree may have hidden an entry. */
static struct mm_entry *find_in_trees(struct mm_cache *cache, const struct mm_lookup *lookup,
				      bool *sure)
{
	for (unsigned int left = lookup->rights; left; left &= left - 1) {
		struct mm_tree *tree = &cache->trees[__builtin_ctz(left)];
		unsigned long before = tree->sequence;
		struct mm_node *node = mm_tree_below(tree, (uintptr_t)lookup->addr, NULL);

		if (node && node->end >= (uintptr_t)lookup->addr + lookup->len)
			return MM_CONTAINER(node, struct mm_entry, node);
		*sure &= !(before & 1) && tree->sequence == before;
	}
	return NULL;
}

/* The handle of a thread that did not have the miss is one of two spare ones. */
static struct mm_handle *spare_handle(struct mm_cache *cache, struct mm_entry *entry)
{
	size_t home = mm_hash(mm_hash(mm_thread_id(), UINT32_MAX) + (uintptr_t)entry / 64,
			      MM_SPARE_HANDLES);
	size_t places[] = { home, home ^ MM_SPARE_HANDLES / 2 };
	struct mm_handle *spares = cache->spares;

	for (size_t i = 0; spares && i < MM_COUNT(places); i++)
		if (mm_read_once(&spares[places[i]].entry) == entry)
			return &spares[places[i]];
	for (size_t i = 0; i < MM_COUNT(places); i++) {
		if (!spares || !mm_read_once(&spares[places[i]].entry)) {
			mm_handle_bind(cache, entry, places[i]);
			break;
		}
	}
	return &entry->handle;
}

/* Takes a use of the entry, unless it has been retired or reused since it was found. */
static ALWAYS_INLINE struct mm_handle *take(struct mm_cache *cache, struct mm_entry *entry,
					    const struct mm_lookup *lookup)
{
	struct mm_handle *handle = mm_read_once(&entry->thread) == mm_thread_id()
					   ? &entry->handle
					   : spare_handle(cache, entry);
	uint64_t state = mm_read_once(&handle->state);

	do {
		if (!(state & MM_LIVE))
			return NULL;
	} while (!atomic_compare_exchange_weak(&handle->state, &state, (state | MM_HIT) + MM_USE));
	if (mm_read_once(&handle->entry) == entry && serves(entry, lookup))
		return handle;
	mm_handle_put(cache, handle);
	return NULL;
}

/* Returns a handle with one more use, or NULL. A stale entry is dropped. */
static ALWAYS_INLINE struct mm_handle *hit(struct mm_cache *cache, struct mm_entry *entry,
					   const struct mm_lookup *lookup)
{
	struct mm_handle *handle = take(cache, entry, lookup);
	struct mm_range bytes = mm_entry_bytes(entry);

	if (!handle)
		return NULL;
	if (mm_importers_valid((void *)bytes.start, mm_range_len(bytes), entry->importers) &&
	    memmon_valid_range(entry->watch, lookup->addr, lookup->len)) {
		memmon_progress(cache->client);
		return handle;
	}
	mm_handle_drop(cache, handle);
	return NULL;
}

/* Takes the lock only if it has met another thread's change. */
static struct mm_handle *search(struct mm_cache *cache, const struct mm_lookup *lookup)
{
	bool sure = true;
	struct mm_entry *entry = find_in_trees(cache, lookup, &sure);

	while (entry || !sure) {
		struct mm_handle *handle = entry ? hit(cache, entry, lookup) : NULL;

		if (handle)
			return handle;
		sure = true;
		pthread_mutex_lock(&cache->lock);
		entry = find_in_trees(cache, lookup, &sure);
		pthread_mutex_unlock(&cache->lock);
	}
	return NULL;
}

/* Callers share a handle, so one who gives a context gets a fid of its own to hold that. */
struct with_context {
	struct fid_mr mr;
	struct fid_mr *shared;
};

static int close_with_context(struct fid *fid)
{
	struct fid_mr *shared = ((struct with_context *)fid)->shared;

	free(fid);
	return fi_close(&shared->fid);
}

static int add_context(struct fid_mr **mr, void *context)
{
	static struct fi_ops ops = MM_FID_OPS(close_with_context);
	struct with_context *own = malloc(sizeof(*own));

	if (!own) {
		fi_close(&(*mr)->fid);
		return -FI_ENOMEM;
	}
	*own = (struct with_context){
		{ { FI_CLASS_MR, context, &ops }, (*mr)->mem_desc, (*mr)->key }, *mr
	};
	*mr = &own->mr;
	return 0;
}

static __attribute__((noinline)) int look_further(struct mm_domain *domain, const void *addr,
						  size_t len, uint64_t access, struct fid_mr **mr,
						  void *context)
{
	const struct mm_lookup lookup = { addr, len, access, rights_for(domain, access) };
	struct mm_handle *handle = search(&domain->cache, &lookup);
	int ret = 0;

	if (handle)
		*mr = &handle->mr;
	else
		ret = mm_cache_miss(domain, &lookup, mr, context);
	if (!ret && context && (*mr)->fid.ops == &domain->cache.handle_ops)
		return add_context(mr, context);
	return ret;
}

static ALWAYS_INLINE int look_up(struct mm_domain *domain, const void *addr, size_t len,
				 uint64_t access, struct fid_mr **mr, void *context)
{
	const struct mm_lookup lookup = { addr, len, access, rights_for(domain, access) };
	struct mm_entry *entry = find_by_hash(&domain->cache, &lookup);
	struct mm_handle *handle = entry ? hit(&domain->cache, entry, &lookup) : NULL;

	if (__builtin_expect(!handle, 0))
		return look_further(domain, addr, len, access, mr, context);
	*mr = &handle->mr;
	return context ? add_context(mr, context) : 0;
}

/* Whatever is stale goes first here too, from memmon's cache or from verbs' own. */
static int pass(struct mm_domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
		struct fid_mr **mr)
{
	if (domain->has_cache)
		memmon_progress(domain->cache.client);
	if (domain->monitored)
		mm_monitor_progress();
	return mm_domain_register(domain, attr, flags, mr);
}

static ALWAYS_INLINE struct mm_domain *domain_of(struct fid *fid)
{
	return MM_CONTAINER(((struct fid_domain *)fid)->mr, struct mm_domain, mr_ops);
}

static ALWAYS_INLINE bool is_cached(struct mm_domain *domain, uint64_t flags)
{
	return mm_read_once(&domain->cached) && !(flags & domain->pass_flags);
}

/* Neither empty nor wrapping around. */
static ALWAYS_INLINE bool is_range(const void *addr, size_t len)
{
	return (uintptr_t)addr + len > (uintptr_t)addr;
}

static int regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		   struct fid_mr **mr)
{
	struct mm_domain *domain = domain_of(fid);
	const struct iovec *iov = attr->mr_iov;

	if (is_cached(domain, flags) && attr->iov_count == 1 &&
	    (!domain->hmem || attr->iface == FI_HMEM_SYSTEM) &&
	    is_range(iov->iov_base, iov->iov_len))
		return look_up(domain, iov->iov_base, iov->iov_len, attr->access, mr,
			       attr->context);
	return pass(domain, attr, flags, mr);
}

static int regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **mr,
		void *context)
{
	struct mm_mr_attr padded = { { .mr_iov = iov,
				       .iov_count = count,
				       .access = access,
				       .offset = offset,
				       .requested_key = requested_key,
				       .context = context } };

	/* Only fi_mr_regattr() takes a dma-buf. */
	if (flags & domain_of(fid)->pass_flags & MM_MR_DMABUF)
		return -FI_EINVAL;
	return regattr(fid, &padded.attr, flags, mr);
}

static int reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
	       uint64_t requested_key, uint64_t flags, struct fid_mr **mr, void *context)
{
	struct mm_domain *domain = domain_of(fid);

	if (is_cached(domain, flags) && is_range(buf, len))
		return look_up(domain, buf, len, access, mr, context);
	return regv(fid, &(struct iovec){ (void *)buf, len }, 1, access, offset, requested_key,
		    flags, mr, context);
}

const struct fi_ops_mr mm_domain_mr_ops = { sizeof(mm_domain_mr_ops), reg, regv, regattr };
