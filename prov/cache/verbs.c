// SPDX-License-Identifier: BSD-2-Clause
/*
 * The way in. Verbs' provider gets memmon's fabric(); each fabric gets a copy of its operations
 * with memmon's domain(); and each domain gets memmon's registration, bind() and close().
 */
#include "verbs.h"

#include <stdlib.h>

#include "cache.h"
#include "import/import.h"

/* The words of struct vrb_domain in which its cache is looked for. It lies within the first 70. */
#define MAX_WORDS 96
/* Above OFI_HMEM_MAX, the number of monitors in a cache. */
#define MAX_MONITORS 16
#define LIST_TRIES 4
/* FI_REG_MR, whose name is deprecated. */
#define BIND_REG_MR (1ULL << 59)

typedef int fabric_function(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);

/* A process may have verbs built in, as a library, and in a second libfabric. */
static struct verbs {
	struct fi_provider *_Atomic provider;
	fabric_function *fabric;
	struct mm_verbs_settings settings;
} providers[4];

struct fabric {
	struct fi_ops_fabric ops;
	struct fi_ops fid_ops;
	struct fi_ops_fabric *verbs_ops;
	struct fi_ops *verbs_fid_ops;
	const struct verbs *verbs;
};

/* Copies a table of operations, which begins with its size. A newer libfabric's may be longer. */
static void copy_ops(void *copy, size_t size, const void *ops)
{
	size = mm_min(size, *(const size_t *)ops);
	memcpy(copy, ops, size);
	*(size_t *)copy = size;
}

/* Whether this is a struct dlist_entry in a list whose head is `head`. */
static bool is_linked_to(struct mm_peek *peek, void **entry, const void *head)
{
	void **at = entry, **next, **back;

	for (size_t steps = 0; steps < MAX_WORDS; steps++, at = next) {
		if (!mm_peek(peek, &next, at) || !mm_peek(peek, &back, next + 1) || back != at)
			return false;
		if (next == head)
			return true;
	}
	return false;
}

/* Whether one of the list entries after a cache's monitors is in the first monitor's list. */
static bool is_monitor_word(struct mm_peek *peek, void **word)
{
	void *monitor;

	/* Another domain that opens or closes changes the list. */
	for (int tries = 0; tries < LIST_TRIES && mm_peek(peek, &monitor, word) && monitor; tries++)
		for (size_t i = 1; i <= MAX_MONITORS; i++)
			if (is_linked_to(peek, word + i, monitor))
				return true;
	return false;
}

/*
 * struct ofi_mr_cache begins with its domain, in later versions its provider, and its monitors.
 * Verbs does not cache host memory if the first of those is NULL.
 */
static void **find_monitor_word(struct mm_peek *peek, struct fid_domain *domain,
				const struct fi_provider *provider)
{
	void **word = (void **)domain, **end = word + MAX_WORDS, *value;

	while (word < end && mm_peek(peek, &value, word++)) {
		if (value != domain)
			continue;
		word += mm_peek(peek, &value, word) && value == provider;
		if (is_monitor_word(peek, word))
			return word;
	}
	return NULL;
}

/* libfabric's struct ofi_import_monitor ends with the import, whose context leads back to it. */
static struct fid_mem_monitor *find_import(struct mm_peek *peek, void **monitor)
{
	struct fid *fid;
	void *context;
	size_t class;

	for (size_t i = 0; i < MAX_MONITORS && mm_peek(peek, &fid, monitor + i); i++)
		if (mm_peek(peek, &class, fid) && class == FI_CLASS_MEM_MONITOR &&
		    mm_peek(peek, &context, &fid->context) && context == monitor)
			return (struct fid_mem_monitor *)fid;
	return NULL;
}

/* Returns the import, if any, that is the monitor of verbs' own cache. */
static struct fid_mem_monitor *inspect(struct mm_domain *domain, const struct fi_provider *provider)
{
	struct fid_mem_monitor *import = NULL;
	struct mm_peek peek;

	if (!mm_peek_open(&peek))
		return NULL;
	domain->monitor_word = find_monitor_word(&peek, domain->fid, provider);
	if (domain->monitor_word) {
		domain->monitor = *domain->monitor_word;
		import = find_import(&peek, domain->monitor);
	}
	mm_peek_close(&peek);
	return import;
}

/* libfabric's default is no limit from 2.6; and before, or for a setting of 0, half a CPU's share.
 */
static size_t max_size(const struct verbs *verbs)
{
	size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();

	if (verbs->settings.max_size)
		return verbs->settings.max_size;
	if (!verbs->settings.has_max_size && verbs->provider->fi_version >= FI_VERSION(2, 6))
		return SIZE_MAX;
	return memory / (size_t)sysconf(_SC_NPROCESSORS_ONLN) / 2;
}

/* Where the word was not found, the first miss shows whether verbs has a cache at all. */
static void start_cache(struct mm_domain *domain, const struct verbs *verbs,
			struct fid_mem_monitor *import)
{
	struct mm_cache_stats *stats = &memmon_private_record()->stats.cache;

	domain->cached = true;
	mm_importers_get();
	if (mm_cache_open(&domain->cache, verbs->settings.max_count, max_size(verbs))) {
		mm_importers_put();
		mm_domain_uncache(domain, "there was no memory for memmon's cache");
		return;
	}
	domain->has_cache = true;
	if (import && import != &mm_monitor && verbs->settings.imports)
		mm_importers_adopt(import);
	if (domain->monitor_word)
		*domain->monitor_word = NULL;
	stats->max_count = domain->cache.max_count;
	stats->max_size = domain->cache.max_size;
	stats->domains++;
	/* Otherwise the monitor's start() and stop() write to the log. */
	if (!domain->monitored)
		mm_log_sources();
}

/* Verbs gets the domain back as it made it, since its close() can fail half way. */
static int close_domain(struct fid *fid)
{
	struct mm_domain *domain = MM_CONTAINER(fid->ops, struct mm_domain, fid_ops);
	struct fi_ops *ops = domain->verbs_fid_ops;
	bool unused = true;

	mm_domains_remove(domain);
	if (domain->has_cache) {
		unused = mm_cache_close(&domain->cache);
		mm_importers_put();
	}
	if (domain->monitor_word)
		*domain->monitor_word = domain->monitor;
	domain->fid->mr = domain->verbs_mr_ops;
	fid->ops = ops;
	/* A registration that is still open leads here when it is closed. */
	if (unused)
		free(domain);
	return ops->close(fid);
}

/* With FI_REG_MR, each registration has to give an event that names it. */
static int bind_domain(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct mm_domain *domain = MM_CONTAINER(fid->ops, struct mm_domain, fid_ops);
	int ret = domain->verbs_fid_ops->bind(fid, bound, flags);

	if (!ret && (flags & BIND_REG_MR))
		domain->cached = false;
	return ret;
}

static int open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **opened,
		       void *context)
{
	const struct fabric *fabric = MM_CONTAINER(fid->ops, struct fabric, ops);
	struct mm_domain *domain = aligned_alloc(alignof(struct mm_domain), sizeof(*domain));
	int ret = domain ? fabric->verbs_ops->domain(fid, info, opened, context) : -FI_ENOMEM;
	uint32_t version = fabric->verbs->provider->fi_version;
	struct fid_mem_monitor *import;

	if (ret) {
		free(domain);
		return ret;
	}
	*domain = (struct mm_domain){
		.mr_ops = mm_domain_mr_ops,
		/* Before 1.20, the hmem hook passes flags that it has not initialised. */
		.pass_flags = MM_MR_NOCACHE | (version >= FI_VERSION(1, 20) ? MM_MR_DMABUF : 0),
		.hmem = (info->caps | info->domain_attr->caps) & FI_HMEM,
		.iwarp = info->ep_attr && info->ep_attr->protocol == FI_PROTO_IWARP,
		.racy = version >= FI_VERSION(2, 6),
		.fid = *opened,
		.verbs_mr_ops = (*opened)->mr,
		.verbs_fid_ops = (*opened)->fid.ops,
		.passing = PTHREAD_MUTEX_INITIALIZER,
	};
	copy_ops(&domain->fid_ops, sizeof(domain->fid_ops), domain->verbs_fid_ops);
	domain->fid_ops.close = close_domain;
	domain->fid_ops.bind = bind_domain;
	import = inspect(domain, fabric->verbs->provider);
	domain->monitored = fabric->verbs->settings.monitored;
	if (fabric->verbs->settings.cache)
		start_cache(domain, fabric->verbs, import);
	mm_domains_add(domain);
	(*opened)->mr = &domain->mr_ops;
	(*opened)->fid.ops = &domain->fid_ops;
	return 0;
}

static int close_fabric(struct fid *fid)
{
	struct fabric *fabric = MM_CONTAINER(fid->ops, struct fabric, fid_ops);
	int ret = fabric->verbs_fid_ops->close(fid);

	if (!ret)
		free(fabric);
	return ret;
}

static int open_fabric(const struct verbs *verbs, struct fi_fabric_attr *attr,
		       struct fid_fabric **opened, void *context)
{
	struct fabric *fabric = calloc(1, sizeof(*fabric));
	int ret = fabric ? verbs->fabric(attr, opened, context) : -FI_ENOMEM;

	if (ret) {
		free(fabric);
		return ret;
	}
	fabric->verbs = verbs;
	fabric->verbs_ops = (*opened)->ops;
	fabric->verbs_fid_ops = (*opened)->fid.ops;
	copy_ops(&fabric->ops, sizeof(fabric->ops), fabric->verbs_ops);
	copy_ops(&fabric->fid_ops, sizeof(fabric->fid_ops), fabric->verbs_fid_ops);
	fabric->ops.domain = open_domain;
	fabric->fid_ops.close = close_fabric;
	(*opened)->ops = &fabric->ops;
	(*opened)->fid.ops = &fabric->fid_ops;
	return 0;
}

/* A provider's fabric() is not told whose it is, so each has a function of its own. */

static int open_fabric_0(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context)
{
	return open_fabric(&providers[0], attr, opened, context);
}

static int open_fabric_1(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context)
{
	return open_fabric(&providers[1], attr, opened, context);
}

static int open_fabric_2(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context)
{
	return open_fabric(&providers[2], attr, opened, context);
}

static int open_fabric_3(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context)
{
	return open_fabric(&providers[3], attr, opened, context);
}

bool mm_verbs_intercept(struct fi_provider *provider, const struct mm_verbs_settings *settings)
{
	static fabric_function *const functions[MM_COUNT(providers)] = {
		open_fabric_0, open_fabric_1, open_fabric_2, open_fabric_3
	};

	for (size_t i = 0; i < MM_COUNT(providers); i++) {
		struct fi_provider *earlier = NULL;

		if (atomic_compare_exchange_strong(&providers[i].provider, &earlier, provider)) {
			providers[i].fabric = provider->fabric;
			providers[i].settings = *settings;
			provider->fabric = functions[i];
		}
		if (!earlier || earlier == provider)
			return true;
	}
	return false;
}
