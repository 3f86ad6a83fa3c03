// SPDX-License-Identifier: BSD-2-Clause
/* A miss: watches, then pins, so that no release in between is lost; then adds the entry. */
#include "cache.h"
#include "import/import.h"

struct miss {
	struct mm_domain *domain;
	const struct mm_lookup *lookup;
	struct mm_pinned pinned;
};

/* Returns false, with the reason counted, if the range must not be cached. */
static bool watch(struct miss *miss)
{
	const struct mm_lookup *lookup = miss->lookup;

	if (mm_importers_subscribe(lookup->addr, lookup->len, &miss->pinned.importers))
		return false;
	if (!memmon_watch(miss->domain->cache.client, lookup->addr, lookup->len,
			  &miss->pinned.watch))
		return true;
	mm_importers_unsubscribe(lookup->addr, lookup->len, miss->pinned.importers);
	return false;
}

static void unwatch(struct miss *miss)
{
	memmon_unwatch(miss->pinned.watch);
	mm_importers_unsubscribe(miss->lookup->addr, miss->lookup->len, miss->pinned.importers);
}

static int pin(struct miss *miss, uint64_t access, void *context)
{
	const struct iovec iov = { (void *)miss->lookup->addr, miss->lookup->len };
	struct mm_mr_attr padded = {
		{ .mr_iov = &iov, .iov_count = 1, .access = access, .context = context }
	};

	return mm_domain_register(miss->domain, &padded.attr, 0, &miss->pinned.mr);
}

/*
 * rxm asks for FI_READ to receive and for FI_REMOTE_READ to send. So a range without remote writes
 * is registered for both, or for sending alone if it is read-only.
 */
static int pin_for_reuse(struct miss *miss)
{
	uint64_t access = miss->lookup->access | FI_RECV | (miss->domain->iwarp ? 0 : FI_READ);
	unsigned int serving = miss->lookup->rights;
	int ret;

	if (!(serving & 1U << MM_REMOTE_READ)) {
		miss->pinned.rights = (enum mm_rights)__builtin_ctz(serving);
		return pin(miss, access, miss);
	}
	miss->pinned.rights = MM_REMOTE_READ;
	ret = pin(miss, access | FI_REMOTE_READ, miss);
	if (!mm_is_refusal(ret) || !(serving & 1U << MM_READ_ONLY))
		return ret;
	miss->pinned.rights = MM_READ_ONLY;
	return pin(miss, miss->lookup->access | FI_REMOTE_READ, miss);
}

static struct mm_handle *add(struct miss *miss)
{
	struct mm_cache *cache = &miss->domain->cache;
	struct mm_handle *handle = NULL;
	struct mm_entry *doomed = NULL;

	pthread_mutex_lock(&cache->lock);
	/* A watch whose callback has come and gone would keep its entry registered for good. */
	if (memmon_private_live(miss->pinned.watch) && !mm_domains_reclaiming)
		handle = mm_cache_insert(cache, &miss->pinned, &doomed);
	pthread_mutex_unlock(&cache->lock);
	mm_entries_deregister(doomed);
	return handle;
}

static int register_range(struct miss *miss, void *context)
{
	struct mm_cache *cache = &miss->domain->cache;
	bool watched = watch(miss);
	struct mm_handle *handle;
	int ret;

	/* The old pages are let go before the new ones are pinned. */
	memmon_progress(cache->client);
	if (!watched)
		return pin(miss, miss->lookup->access, context);
	ret = pin_for_reuse(miss);
	/* Only verbs' uncached path keeps the context. */
	if (!ret && miss->pinned.mr->fid.context != miss) {
		mm_domain_uncache(miss->domain, "verbs' own cache could not be bypassed");
	} else if (!ret) {
		miss->pinned.mr->fid.context = context;
		handle = add(miss);
		if (handle) {
			miss->pinned.mr = &handle->mr;
			return 0;
		}
	}
	unwatch(miss);
	return ret;
}

int mm_cache_miss(struct mm_domain *domain, const struct mm_lookup *lookup, struct fid_mr **mr,
		  void *context)
{
	struct miss miss = { domain, lookup, { mm_bytes(lookup->addr, lookup->len) } };
	int ret, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	ret = register_range(&miss, context);
	mm_log_process_kind();
	pthread_setcancelstate(cancel_state, NULL);
	if (!ret)
		*mr = miss.pinned.mr;
	return ret;
}
