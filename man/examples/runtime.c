// SPDX-License-Identifier: BSD-2-Clause
#include "runtime.h"

#include <errno.h>
#include <rdma/fabric.h>
#include <rdma/fi_ext.h>
#include <sys/mman.h>

static int start(struct fid_mem_monitor *monitor)
{
	return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
}

/* An error here would keep the range out of the cache. */
static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	return 0;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
}

/* Asked on each hit. This runtime reports its releases as it makes them, so it adds nothing. */
static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	return true;
}

static struct fi_ops_mem_monitor ops = { sizeof(ops), start, stop, subscribe, unsubscribe, valid };
static struct fid_mem_monitor self = { .fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &ops };

int runtime_start(void)
{
	struct fid *cache;
	int ret = fi_open(FI_VERSION(1, 14), "mr_cache", NULL, 0, 0, &cache, NULL);

	if (ret)
		return ret;
	/* From libfabric 1.16, fi_import() takes these three steps. */
	ret = fi_import_fid(cache, &self.fid, 0);
	fi_close(cache);
	return ret;
}

void runtime_stop(void)
{
	if (self.import_ops)
		fi_close(&self.fid);
	self.import_ops = NULL;
}

int runtime_purge(void *addr, size_t len)
{
	/* Before the call: once the pages are gone, no lookup may find their registration. */
	if (self.import_ops)
		self.import_ops->notify(&self, addr, len);
	return madvise(addr, len, MADV_DONTNEED) ? -errno : 0;
}
