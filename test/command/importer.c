// SPDX-License-Identifier: BSD-2-Clause
/* A runtime that imports its monitor as it loads, and never closes the import. */
#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include "need.h"

static int start(struct fid_mem_monitor *monitor)
{
	return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
}

static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	return 0;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	return true;
}

static struct fi_ops_mem_monitor ops = { sizeof(ops), start, stop, subscribe, unsubscribe, valid };
static struct fid_mem_monitor self = { .fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &ops };

__attribute__((constructor)) static void import(void)
{
	struct fid *cache;

	NEED(!fi_open(FI_VERSION(1, 14), "mr_cache", NULL, 0, 0, &cache, NULL));
	NEED(!fi_import_fid(cache, &self.fid, 0));
	fi_close(cache);
}
