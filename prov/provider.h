/* SPDX-License-Identifier: BSD-2-Clause */
/* The loadable provider "memmon". It offers no fabric; it is every other provider's monitor. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include "private.h"
#include "state.h"

/* libfabric installs the headers for loadable providers only from 1.16. */
#if __has_include(<rdma/providers/fi_prov.h>)
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#else
enum { FI_LOG_WARN = 0, FI_LOG_INFO = 2, FI_LOG_DEBUG = 3, FI_LOG_MR = 8 };

struct fi_provider {
	uint32_t version, fi_version;
	struct fi_context context;
	const char *name;
	void *getinfo;
	int (*fabric)(struct fi_fabric_attr *, struct fid_fabric **, void *);
	void (*cleanup)(void);
};
#endif

/*
 * libfabric.c: the copy of libfabric that loaded the plugin. The plugin links no libfabric, because
 * the loader would bind it to libfabric.so.1 even if a static or renamed copy loaded it.
 */
struct mm_libfabric {
	struct dl_phdr_info object; /* the library or program that holds the copy */
	char path[PATH_MAX];
	uint32_t version; /* from fi_version(), or 0 */
	struct fi_provider *provider; /* memmon, in whose name it logs */

	/* fi_open(), fi_param_define() and so on. Each is NULL if it has no symbol. */
	int (*open)(uint32_t version, const char *name, void *attr, size_t attr_len, uint64_t flags,
		    struct fid **fid, void *context);
	int (*param_define)(const struct fi_provider *provider, const char *name,
			    enum fi_param_type type, const char *help, ...);
	int (*param_get)(struct fi_provider *provider, const char *name, void *value);
	int (*log_enabled)(const struct fi_provider *provider, int level, int subsystem);
	void (*log)(const struct fi_provider *provider, int level, int subsystem,
		    const char *function, int line, const char *format, ...)
		__attribute__((format(printf, 6, 7)));

	/* Intel MPI's copy, and its ofi_reg_dl_prov(). */
	bool is_intels;
	void (*load_provider)(const char *path, bool known_to_exist);
};

extern struct mm_libfabric mm_libfabric;

/* Describes the copy that holds the code at `address`, and keeps it loaded. */
void mm_libfabric_find(struct mm_libfabric *libfabric, const void *address);

/* Whether the copy's constants include this text, which tells how it was configured. */
bool mm_libfabric_contains(const char *text);

static inline bool mm_log_enabled(int level)
{
	return mm_libfabric.log && mm_libfabric.log_enabled &&
	       mm_libfabric.log_enabled(mm_libfabric.provider, level, FI_LOG_MR);
}

/* Writes one line, in which no file's name can move the cursor. Use MM_LOG(). */
void mm_log(int level, const char *function, int line, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

#define MM_LOG(level, ...) \
	(mm_log_enabled(level) ? mm_log(level, __func__, __LINE__, __VA_ARGS__) : (void)0)
#define MM_INFO(...) MM_LOG(FI_LOG_INFO, __VA_ARGS__)
#define MM_WARN(...) MM_LOG(FI_LOG_WARN, __VA_ARGS__)

/* intel.c: loads the providers that Intel MPI's libfabric skips if memmon's folder comes first. */
void mm_intel_restore_providers(const struct mm_libfabric *libfabric);

/* node.c: what this node has that memmon must not displace, or cannot. */
bool mm_node_has_hfi1(void);

/* efa replaces FI_MR_CACHE_MAX_COUNT, even 0, when it opens a domain. Returns 0 without efa. */
size_t mm_node_efa_cache_count(void);

/* Whether libfabric will use kdreg2. `monitor` is the value of FI_MR_CACHE_MONITOR, or NULL. */
bool mm_node_uses_kdreg2(const char *monitor);

struct mm_separate {
	const char *provider; /* its name, or NULL if there is none */
	char file[200];
};

/*
 * Finds a provider with a registration cache that libfabric loads as a library of its own. `path`
 * and `filter` are the values of FI_PROVIDER_PATH and FI_PROVIDER, or NULL.
 */
struct mm_separate mm_node_separate_provider(const char *path, const char *filter);

/*
 * report.c: arranges the reports that the process writes as it ends, and returns whether there are
 * any. `file` is the value of FI_MEMMON_REPORT.
 */
bool mm_report_at_exit(enum mm_report_mode mode, const char *file);
