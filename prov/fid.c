// SPDX-License-Identifier: BSD-2-Clause
/* libfabric does not export its fi_no_bind() and the like. */
#include "provider.h"

int mm_no_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	return -FI_ENOSYS;
}

int mm_no_control(struct fid *fid, int command, void *arg)
{
	return -FI_ENOSYS;
}

int mm_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	return -FI_ENOSYS;
}

int mm_no_tostr(const struct fid *fid, char *text, size_t len)
{
	return -FI_ENOSYS;
}

int mm_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context)
{
	return -FI_ENOSYS;
}
