// SPDX-License-Identifier: BSD-2-Clause
#include "importers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

struct importer {
	struct fid_mem_monitor *fid;
	struct fi_ops_mem_monitor ops;
	uint32_t since; /* the era in which it started, or 0 */
	TAILQ_ENTRY(importer) link;
};

/* Held while an importer is called, so that none is called after its fi_close(). */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, importer) importers = TAILQ_HEAD_INITIALIZER(importers);
static uint32_t current_era;
static bool wanted;

_Atomic unsigned int mm_importers_running;

static bool knows(const struct importer *importer, uint32_t era)
{
	return importer->since && importer->since <= era;
}

static int start(struct importer *importer)
{
	int ret = importer->ops.start ? importer->ops.start(importer->fid) : 0;

	if (ret) {
		MM_WARN("an imported monitor failed to start: %s\n", fi_strerror(abs(ret)));
		return ret;
	}
	importer->since = ++current_era;
	mm_importers_running++;
	/* It knows nothing of what is cached, so all of that is subscribed to anew. */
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

	pthread_mutex_lock(&lock);
	wanted = true;
	TAILQ_FOREACH(importer, &importers, link)
		if (!importer->since)
			start(importer);
	pthread_mutex_unlock(&lock);
}

void mm_importers_stop(void)
{
	struct importer *importer;

	pthread_mutex_lock(&lock);
	wanted = false;
	TAILQ_FOREACH(importer, &importers, link)
		stop(importer);
	pthread_mutex_unlock(&lock);
}

static void unsubscribe_before(const struct importer *end, const void *addr, size_t len,
			       uint32_t era)
{
	for (struct importer *i = TAILQ_FIRST(&importers); i != end; i = TAILQ_NEXT(i, link))
		if (knows(i, era) && i->ops.unsubscribe)
			i->ops.unsubscribe(i->fid, addr, len);
}

int mm_importers_subscribe(const void *addr, size_t len, uint32_t *era)
{
	struct importer *importer;
	int ret = 0;

	*era = 0;
	if (!mm_importers_running)
		return 0;
	pthread_mutex_lock(&lock);
	*era = current_era;
	TAILQ_FOREACH(importer, &importers, link) {
		if (importer->since && importer->ops.subscribe)
			ret = importer->ops.subscribe(importer->fid, addr, len);
		if (ret) {
			unsubscribe_before(importer, addr, len, current_era);
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

void mm_importers_unsubscribe(const void *addr, size_t len, uint32_t era)
{
	if (!era)
		return;
	pthread_mutex_lock(&lock);
	unsubscribe_before(NULL, addr, len, era);
	pthread_mutex_unlock(&lock);
}

bool mm_importers_ask(const void *addr, size_t len, uint32_t era)
{
	struct importer *importer;
	bool valid = true;

	pthread_mutex_lock(&lock);
	TAILQ_FOREACH(importer, &importers, link)
		if (valid && importer->since)
			valid = knows(importer, era) &&
				(!importer->ops.valid ||
				 importer->ops.valid(importer->fid, addr, len));
	pthread_mutex_unlock(&lock);
	return valid;
}

static struct importer *find(const struct fid *fid)
{
	struct importer *importer;

	TAILQ_FOREACH(importer, &importers, link)
		if (&importer->fid->fid == fid)
			break;
	return importer;
}

static int close_import(struct fid *fid)
{
	struct importer *importer;

	pthread_mutex_lock(&lock);
	importer = find(fid);
	if (importer) {
		TAILQ_REMOVE(&importers, importer, link);
		stop(importer);
	}
	pthread_mutex_unlock(&lock);
	free(importer);
	return 0;
}

/* This runs inside the runtime's own hooks, so it takes none of the locks above. */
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

/* A runtime that is unloaded without closing its import would leave us calling into nothing. */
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

	if (find(&monitor->fid))
		return -FI_EBUSY;
	monitor->fid.context = importer;
	monitor->fid.ops = &import_ops;
	monitor->import_ops = &notify_ops;
	ret = wanted ? start(importer) : 0;
	if (!ret)
		TAILQ_INSERT_TAIL(&importers, importer, link);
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
	keep_loaded(importer->ops.subscribe);

	pthread_mutex_lock(&lock);
	ret = join(importer);
	pthread_mutex_unlock(&lock);
	if (ret)
		free(importer);
	else
		MM_INFO("a runtime has imported its monitor\n");
	return ret;
}
