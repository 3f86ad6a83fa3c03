// SPDX-License-Identifier: BSD-2-Clause
#include "import.h"

typedef int bind_function(struct fid *fid, struct fid *bound, uint64_t flags);

/* The table that every "mr_cache" fid shares, while its `bind` is memmon's. */
static struct fi_ops *shared_ops;
static bind_function *stock_bind;

/* If this fails, libfabric refuses runtimes' imports as busy. */
static void intercept_imports(struct fi_ops *ops)
{
	bind_function *bind = mm_importers_bind;
	struct mm_peek peek;

	stock_bind = ops->bind;
	if (mm_peek_open(&peek)) {
		shared_ops = mm_peek(&peek, (void *)&ops->bind, (void *)&bind) ? ops : NULL;
		mm_peek_close(&peek);
	}
	if (!shared_ops)
		memmon_private_warn(
			"runtimes cannot import their monitors, because libfabric's "
			"mr_cache operations are read-only; the other sources still run");
}

int mm_slot_take(bool with_imports)
{
	struct fid *cache;
	int ret = mm_libfabric.open(MM_API_VERSION, "mr_cache", NULL, 0, 0, &cache, NULL);

	if (ret)
		return ret;
	ret = fi_import_fid(cache, &mm_monitor.fid, 0);
	if (!ret && with_imports)
		intercept_imports(cache->ops);
	fi_close(cache);
	return ret;
}

void mm_slot_leave(void)
{
	if (shared_ops)
		shared_ops->bind = stock_bind;
	shared_ops = NULL;
	if (mm_monitor.import_ops && mm_monitor_finish())
		fi_close(&mm_monitor.fid);
}
