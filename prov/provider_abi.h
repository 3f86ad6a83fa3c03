/* SPDX-License-Identifier: BSD-2-Clause */
/* What a loadable provider needs of libfabric, which installs the headers for it only from 1.16. */
#pragma once

#include <rdma/fabric.h>

#if __has_include(<rdma/providers/fi_prov.h>)
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#else
enum { FI_LOG_WARN = 0, FI_LOG_INFO = 2, FI_LOG_MR = 8 };

struct fi_provider {
	uint32_t version, fi_version;
	struct fi_context context;
	const char *name;
	void *getinfo;
	int (*fabric)(struct fi_fabric_attr *, struct fid_fabric **, void *);
	void (*cleanup)(void);
};

int fi_param_define(const struct fi_provider *, const char *, enum fi_param_type, const char *,
		    ...);
int fi_param_get(struct fi_provider *, const char *, void *);
int fi_log_enabled(const struct fi_provider *, int, int);
void fi_log(const struct fi_provider *, int, int, const char *, int, const char *, ...);
#endif
