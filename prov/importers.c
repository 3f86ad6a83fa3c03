// SPDX-License-Identifier: BSD-2-Clause
/* Takes the imports of runtimes, and passes libfabric's calls on to each of them. */
#include <dlfcn.h>
#include <stdlib.h>

#include "cache.h"

struct importer {
	struct fid_mem_monitor *fid;
	struct fi_ops_mem_monitor ops;
	_Atomic uint32_t since; /* the generation in which it started, or 0 */
	struct importer *_Atomic next;
};

/*
 * The importers lock protects the list and the variables below, and is held while an importer is
 * called. It comes after the subscriptions lock. A hit does without it: see close_import().
 */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct importer *_Atomic importers;
static uint32_t current_generation;
static bool wanted;

_Atomic unsigned int mm_importers_running;

static void lock(void)
{
	memmon_private_will_lock(MM_IMPORTERS_LOCK);
	pthread_mutex_lock(&mutex);
	memmon_private_holds(MM_IMPORTERS_LOCK, true);
}

static void unlock(void)
{
	memmon_private_holds(MM_IMPORTERS_LOCK, false);
	pthread_mutex_unlock(&mutex);
}

static bool knows(const struct importer *importer, uint32_t generation)
{
	return importer->since && importer->since <= generation;
}

static int start(struct importer *importer)
{
	int ret = importer->ops.start ? importer->ops.start(importer->fid) : 0;

	if (ret) {
		MM_WARN("an imported monitor failed to start: %s\n", strerror(abs(ret)));
		return ret;
	}
	importer->since = ++current_generation;
	mm_importers_running++;
	/* The importer knows nothing of what is cached, so all of that is subscribed to anew. */
	memmon_private_importers(true);
	return 0;
}

static void stop(struct importer *importer)
{
	if (!importer->since)
		return;
	importer->since = 0;
	memmon_private_importers(--mm_importers_running);
	if (importer->ops.stop)
		importer->ops.stop(importer->fid);
}

void mm_importers_start(void)
{
	struct importer *importer;

	lock();
	wanted = true;
	for (importer = importers; importer; importer = importer->next)
		if (!importer->since)
			start(importer);
	unlock();
}

void mm_importers_stop(void)
{
	struct importer *importer;

	lock();
	wanted = false;
	for (importer = importers; importer; importer = importer->next)
		stop(importer);
	unlock();
}

static void unsubscribe_before(const struct importer *end, const void *addr, size_t len,
			       uint32_t generation)
{
	for (struct importer *i = importers; i != end; i = i->next)
		if (knows(i, generation) && i->ops.unsubscribe)
			i->ops.unsubscribe(i->fid, addr, len);
}

static int subscribe_all(const void *addr, size_t len, uint32_t generation)
{
	for (struct importer *i = importers; i; i = i->next) {
		int ret = knows(i, generation) && i->ops.subscribe
				  ? i->ops.subscribe(i->fid, addr, len)
				  : 0;

		if (ret) {
			unsubscribe_before(i, addr, len, generation);
			return ret;
		}
	}
	return 0;
}

int mm_importers_subscribe(const void *addr, size_t len, uint32_t *generation)
{
	int ret;

	*generation = 0;
	if (!mm_importers_running)
		return 0;
	lock();
	*generation = current_generation;
	ret = subscribe_all(addr, len, current_generation);
	unlock();
	return ret;
}

int mm_importers_subscribe_again(const void *addr, size_t len, uint32_t generation)
{
	int ret;

	if (!generation)
		return 0;
	lock();
	ret = subscribe_all(addr, len, generation);
	unlock();
	return ret;
}

void mm_importers_unsubscribe(const void *addr, size_t len, uint32_t generation)
{
	if (!generation)
		return;
	lock();
	unsubscribe_before(NULL, addr, len, generation);
	unlock();
}

bool mm_importers_valid(const void *addr, size_t len, uint32_t generation)
{
	for (struct importer *importer = importers; importer; importer = importer->next) {
		uint32_t since = importer->since;

		if (since &&
		    (since > generation ||
		     (importer->ops.valid && !importer->ops.valid(importer->fid, addr, len))))
			return false;
	}
	return true;
}

/* The link that leads to this importer, or else the one that ends the list. */
static struct importer *_Atomic *find(const struct fid *fid)
{
	struct importer *_Atomic *link = &importers;

	while (*link && &(*link)->fid->fid != fid)
		link = &(*link)->next;
	return link;
}

static int close_import(struct fid *fid)
{
	struct importer *_Atomic *link, *importer;

	lock();
	link = find(fid);
	importer = *link;
	if (importer)
		*link = importer->next;
	unlock();
	if (!importer)
		return 0;
	/* A hit may still be calling it, and holds libfabric's lock until it is done. */
	mm_mr_cache_synchronize();
	lock();
	stop(importer);
	unlock();
	free(importer);
	return 0;
}

/* notify() runs inside the runtime's own hooks, so it takes none of the locks above. */
static void notify(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	memmon_report(addr, len);
}

static struct fi_ops_mem_notify notify_ops = { .size = sizeof(notify_ops), .notify = notify };

/* An import can be closed and nothing else. */
static int no_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	return -FI_ENOSYS;
}

static int no_control(struct fid *fid, int command, void *arg)
{
	return -FI_ENOSYS;
}

static int no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	return -FI_ENOSYS;
}

static int no_tostr(const struct fid *fid, char *text, size_t len)
{
	return -FI_ENOSYS;
}

static int no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context)
{
	return -FI_ENOSYS;
}

static struct fi_ops import_ops = {
	sizeof(import_ops), close_import, no_bind, no_control, no_ops_open, no_tostr, no_ops_set,
};

/* A runtime that is unloaded without closing its import would leave dangling pointers. */
static void keep_loaded(const void *code)
{
	Dl_info info;

	if (code && dladdr(code, &info) &&
	    !dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		dlerror();
}

static int join(struct importer *importer)
{
	struct fid_mem_monitor *monitor = importer->fid;
	int ret;

	if (*find(&monitor->fid))
		return -FI_EBUSY;
	monitor->fid.context = importer;
	monitor->fid.ops = &import_ops;
	monitor->import_ops = &notify_ops;
	ret = wanted ? start(importer) : 0;
	if (!ret)
		*find(&monitor->fid) = importer;
	return ret;
}

int mm_importers_bind(struct fid *cache, struct fid *bound, uint64_t flags)
{
	struct fid_mem_monitor *monitor = (struct fid_mem_monitor *)bound;
	struct importer *importer;
	int ret;

	if (flags || !bound || bound->fclass != FI_CLASS_MEM_MONITOR || !monitor->export_ops ||
	    monitor->export_ops->size < sizeof(*monitor->export_ops))
		return -FI_EINVAL;
	importer = malloc(sizeof(*importer));
	if (!importer)
		return -FI_ENOMEM;
	*importer = (struct importer){ .fid = monitor, .ops = *monitor->export_ops };
	keep_loaded(monitor);
	keep_loaded(importer->ops.start);
	keep_loaded(importer->ops.stop);
	keep_loaded(importer->ops.subscribe);
	keep_loaded(importer->ops.unsubscribe);
	keep_loaded(importer->ops.valid);

	lock();
	ret = join(importer);
	unlock();
	if (ret)
		free(importer);
	else
		MM_INFO("a runtime has imported its monitor\n");
	return ret;
}
