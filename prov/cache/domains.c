// SPDX-License-Identifier: BSD-2-Clause
/* What concerns all of verbs' domains at once: locked memory, libfabric's notify(), fork, exit. */
#include <stdio.h>

#include "cache.h"
#include "verbs.h"

#define SAMPLE_PERIOD 1024

_Atomic unsigned int mm_domains_reclaiming;

/* Protects the list. It comes before each domain's locks, and before a cache's callbacks. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mm_domain) domains;
static unsigned int forks;

/* Drops the stale entries of every cache, and then unused ones of `bytes` in all. */
static size_t reclaim(size_t bytes)
{
	struct mm_domain *domain;
	size_t trimmed = 0;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(domain, &domains, link) {
		if (!domain->has_cache)
			continue;
		memmon_progress(domain->cache.client);
		trimmed += mm_cache_trim(&domain->cache, bytes - mm_min(bytes, trimmed));
	}
	pthread_mutex_unlock(&lock);
	return trimmed;
}

/*
 * From libfabric 2.6.0, util_mr_cache_create() takes a node from its tree's free list without the
 * global lock. Another miss in that domain, or a notify(), then corrupts the list.
 */
static int call_verbs(struct mm_domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
		      bool own_cache, struct fid_mr **mr)
{
	int ret, cancel_state;

	if (!domain->racy || !own_cache)
		return domain->verbs_mr_ops->regattr(&domain->fid->fid, attr, flags, mr);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&domain->passing);
	ret = domain->verbs_mr_ops->regattr(&domain->fid->fid, attr, flags, mr);
	pthread_mutex_unlock(&domain->passing);
	pthread_setcancelstate(cancel_state, NULL);
	return ret;
}

static bool is_shortage(int ret)
{
	return ret && !mm_is_refusal(ret);
}

/*
 * First the stale entries go, then as many bytes as are needed, then all. No miss adds an entry
 * meanwhile, so this ends, and fails only for registrations that are open.
 */
static int retry(struct mm_domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
		 bool own_cache, size_t len, struct fid_mr **mr)
{
	int ret = -FI_ENOMEM, cancel_state;
	bool more = true;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	/* This reads /proc, and a program may stay at the limit. */
	if (memmon_private_stats()->cache.memlock_retries++ % SAMPLE_PERIOD == 0)
		mm_note_pinned();
	mm_domains_reclaiming++;
	for (int tries = 0; is_shortage(ret) && more; tries++) {
		more = reclaim(tries > 1 ? SIZE_MAX : tries ? len : 0) || tries < 2;
		ret = call_verbs(domain, attr, flags, own_cache, mr);
	}
	mm_domains_reclaiming--;
	if (is_shortage(ret))
		mm_count(&memmon_private_stats()->cache.memlock_failures);
	pthread_setcancelstate(cancel_state, NULL);
	return ret;
}

int mm_domain_register(struct mm_domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
		       struct fid_mr **mr)
{
	bool host = !(flags & domain->pass_flags & MM_MR_DMABUF) &&
		    (!domain->hmem || attr->iface == FI_HMEM_SYSTEM);
	bool own_cache = !host || !mm_read_once(&domain->cached);
	size_t len = host && attr->iov_count ? attr->mr_iov->iov_len : 0;
	int ret = call_verbs(domain, attr, flags, own_cache, mr);

	/*
	 * Under fork safety, libibverbs fails the first registration of part of a huge page, and
	 * not the second. Verbs' own cache tries again after any error, and programs have come to
	 * work so.
	 */
	if (ret == -FI_EINVAL && len && !own_cache)
		ret = call_verbs(domain, attr, flags, own_cache, mr);
	if (is_shortage(ret) && domain->has_cache)
		ret = retry(domain, attr, flags, own_cache, len, mr);
	/* The monitor does this for the misses of verbs' own cache. */
	if (!ret && len && (!own_cache || (flags & MM_MR_NOCACHE))) {
		mm_dontfork_ensure(attr->mr_iov->iov_base, len);
		mm_note_registered(len);
	}
	return ret;
}

void mm_domains_note_why_not(const char *why)
{
	struct mm_cache_stats *stats = &memmon_private_record()->stats.cache;

	snprintf(stats->why_not, sizeof(stats->why_not), "%s", why);
	MM_INFO("verbs keeps its own cache: %s\n", why);
}

void mm_domain_uncache(struct mm_domain *domain, const char *why)
{
	if (!atomic_exchange(&domain->cached, false))
		return;
	if (domain->monitor_word)
		*domain->monitor_word = domain->monitor;
	mm_domains_note_why_not(why);
	if (!domain->monitored)
		mm_stand_aside(MM_WHY_SEPARATE_PROVIDER, "%s, and memmon is not its monitor", why);
}

void mm_domains_lock(void)
{
	struct mm_domain *domain;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(domain, &domains, link)
		pthread_mutex_lock(&domain->passing);
}

void mm_domains_unlock(void)
{
	struct mm_domain *domain;

	LIST_FOREACH(domain, &domains, link)
		pthread_mutex_unlock(&domain->passing);
	pthread_mutex_unlock(&lock);
}

/* The parent's domains are not the child's to look after, and its other threads are not there. */
static void after_fork_in_child(void)
{
	struct mm_domain *domain;

	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	LIST_FOREACH(domain, &domains, link)
		TAILQ_INIT(&domain->cache.dying);
	LIST_INIT(&domains);
	mm_domains_reclaiming = 0;
	forks++;
}

static void handle_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

void mm_domains_add(struct mm_domain *domain)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, handle_forks);
	domain->forks = forks;
	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&domains, domain, link);
	pthread_mutex_unlock(&lock);
}

void mm_domains_remove(struct mm_domain *domain)
{
	pthread_mutex_lock(&lock);
	if (domain->forks == forks)
		LIST_REMOVE(domain, link);
	pthread_mutex_unlock(&lock);
}

static void stop(struct mm_cache *cache)
{
	if (!mm_lock_briefly(&cache->lock))
		return;
	cache->stopped = true;
	mm_entries_await(cache);
	pthread_mutex_unlock(&cache->lock);
}

void mm_domains_finish(void)
{
	struct mm_domain *domain;

	if (!mm_lock_briefly(&lock))
		return;
	LIST_FOREACH(domain, &domains, link)
		if (domain->has_cache)
			stop(&domain->cache);
	pthread_mutex_unlock(&lock);
}
