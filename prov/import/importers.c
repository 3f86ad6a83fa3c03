// SPDX-License-Identifier: BSD-2-Clause
/* Takes the imports of runtimes, and passes the caches' calls on to each of them. */
#include <dlfcn.h>
#include <stdlib.h>

#include "import.h"

#define READER_COUNTS 256
#define MAX_NEIGHBOURS 16

struct importer {
	struct fid_mem_monitor *fid;
	struct fi_ops_mem_monitor ops;
	struct fi_ops *libfabric_ops; /* if it was adopted */
	_Atomic uint32_t since; /* the generation in which it started, or 0 */
	struct importer *_Atomic next;
};

/*
 * The importers lock protects the list and the variables below, and is held while an importer is
 * called. It comes after the subscriptions lock and a cache's. A hit does without it.
 */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct importer *_Atomic importers;
static uint32_t current_generation;
static unsigned int users;

/* The hits that are walking the list, by a hash of their thread. */
static struct {
	alignas(64) _Atomic unsigned long count;
} readers[READER_COUNTS];

_Atomic unsigned int mm_importers_running;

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

void mm_importers_get(void)
{
	pthread_mutex_lock(&mutex);
	if (!users++)
		for (struct importer *importer = importers; importer; importer = importer->next)
			start(importer);
	pthread_mutex_unlock(&mutex);
}

void mm_importers_put(void)
{
	pthread_mutex_lock(&mutex);
	if (!--users)
		for (struct importer *importer = importers; importer; importer = importer->next)
			stop(importer);
	pthread_mutex_unlock(&mutex);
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
			memmon_private_count(MM_IMPORTER_REFUSED, addr, len);
			return ret;
		}
	}
	return 0;
}

/* A runtime may say yes again to a range once its pages are subscribed to anew, by any cache. */
static void ask_about_neighbours(const void *addr, size_t len)
{
	struct mm_watched list[MAX_NEIGHBOURS];
	size_t count = memmon_private_overlaps(NULL, mm_range_round((uintptr_t)addr, len, 1), list,
					       MM_COUNT(list));

	for (size_t i = 0; i < mm_min(count, MM_COUNT(list)); i++)
		if (list[i].live)
			mm_importers_ask((void *)list[i].bytes.start, mm_range_len(list[i].bytes),
					 UINT32_MAX);
}

int mm_importers_subscribe(const void *addr, size_t len, uint32_t *generation)
{
	int ret;

	*generation = 0;
	if (!mm_importers_running)
		return 0;
	ask_about_neighbours(addr, len);
	pthread_mutex_lock(&mutex);
	*generation = current_generation;
	ret = subscribe_all(addr, len, current_generation);
	pthread_mutex_unlock(&mutex);
	return ret;
}

int mm_importers_subscribe_again(const void *addr, size_t len, uint32_t generation)
{
	int ret;

	if (!generation)
		return 0;
	pthread_mutex_lock(&mutex);
	ret = subscribe_all(addr, len, generation);
	pthread_mutex_unlock(&mutex);
	return ret;
}

void mm_importers_unsubscribe(const void *addr, size_t len, uint32_t generation)
{
	if (!generation)
		return;
	pthread_mutex_lock(&mutex);
	unsubscribe_before(NULL, addr, len, generation);
	pthread_mutex_unlock(&mutex);
}

bool mm_importers_ask(const void *addr, size_t len, uint32_t generation)
{
	_Atomic unsigned long *count = &readers[mm_hash(mm_thread_id(), READER_COUNTS)].count;
	bool valid = true;

	/* Sequentially consistent: close_import() sees the count, or this sees the importer gone.
	 */
	++*count;
	for (struct importer *i = importers; i && valid; i = i->next) {
		uint32_t since = i->since;

		valid = !since ||
			(since <= generation && (!i->ops.valid || i->ops.valid(i->fid, addr, len)));
	}
	--*count;
	/* The no holds for every cache, and for good. */
	if (!valid)
		memmon_report(addr, len);
	return valid;
}

static void forget_readers(void)
{
	for (size_t i = 0; i < READER_COUNTS; i++)
		readers[i].count = 0;
}

/* The threads that were hitting are not in a forked child. */
static void handle_forks(void)
{
	pthread_atfork(NULL, NULL, forget_readers);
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
	int ret;

	pthread_mutex_lock(&mutex);
	link = find(fid);
	importer = *link;
	/* Hits stop asking it, so whatever it would have turned away must be stale first. */
	if (importer && importer->since)
		memmon_private_importers(true);
	if (importer)
		*link = importer->next;
	pthread_mutex_unlock(&mutex);
	if (!importer)
		return 0;
	/* A hit may still be calling it. */
	for (size_t i = 0; i < READER_COUNTS; i++)
		while (readers[i].count)
			mm_nap();
	pthread_mutex_lock(&mutex);
	stop(importer);
	pthread_mutex_unlock(&mutex);
	fid->ops = importer->libfabric_ops ?: fid->ops;
	ret = importer->libfabric_ops ? fi_close(fid) : 0;
	free(importer);
	return ret;
}

/* notify() runs inside the runtime's own hooks, so it takes none of the locks above. */
static void notify(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	memmon_report(addr, len);
}

static struct fi_ops_mem_notify notify_ops = { .size = sizeof(notify_ops), .notify = notify };

static struct fi_ops import_ops = MM_FID_OPS(close_import);

/* A runtime that is unloaded without closing its import would leave dangling pointers. */
static void keep_loaded(const void *code)
{
	Dl_info info;

	if (code && dladdr(code, &info) &&
	    !dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		dlerror();
}

static int join(struct importer *importer, struct fi_ops_mem_notify *ops)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct fid_mem_monitor *monitor = importer->fid;
	int ret;

	pthread_once(&once, handle_forks);
	if (*find(&monitor->fid))
		return -FI_EBUSY;
	monitor->fid.ops = &import_ops;
	monitor->import_ops = ops;
	ret = users ? start(importer) : 0;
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

	pthread_mutex_lock(&mutex);
	ret = join(importer, &notify_ops);
	pthread_mutex_unlock(&mutex);
	if (ret)
		free(importer);
	else
		MM_INFO("a runtime has imported its monitor\n");
	return ret;
}

static struct fi_ops_mem_notify *libfabric_notify_ops;

static void notify_both(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	memmon_report(addr, len);
	libfabric_notify_ops->notify(monitor, addr, len);
}

void mm_importers_adopt(struct fid_mem_monitor *monitor)
{
	static struct fi_ops_mem_notify both = { sizeof(both), notify_both };
	struct importer *importer = malloc(sizeof(*importer));

	if (!importer)
		return;
	pthread_mutex_lock(&mutex);
	*importer = (struct importer){ monitor, *monitor->export_ops, monitor->fid.ops };
	/* libfabric starts and stops it. */
	importer->ops.start = NULL;
	importer->ops.stop = NULL;
	libfabric_notify_ops = libfabric_notify_ops ?: monitor->import_ops;
	if (monitor->import_ops != libfabric_notify_ops || join(importer, &both))
		free(importer);
	pthread_mutex_unlock(&mutex);
}
