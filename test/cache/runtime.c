// SPDX-License-Identifier: BSD-2-Clause
/* A runtime whose monitor has nothing but valid(). */
#include <rdma/fi_ext.h>

static bool valid(struct fid_mem_monitor *self, const void *addr, size_t len)
{
	return true;
}

static struct fi_ops_mem_monitor ops = { sizeof(ops), .valid = valid };
struct fid_mem_monitor monitor = { .fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &ops };
