/* SPDX-License-Identifier: BSD-2-Clause */
/* The loadable provider "memmon". It offers no fabric; it caches for verbs, and is others' monitor.
 */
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

#define MM_API_VERSION FI_VERSION(1, 14)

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

/* log.c */

/* Writes one line, in which no file's name can move the cursor. Use MM_LOG(). */
void mm_log(int level, const char *function, int line, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

#define MM_LOG(level, ...) \
	(mm_log_enabled(level) ? mm_log(level, __func__, __LINE__, __VA_ARGS__) : (void)0)
#define MM_INFO(...) MM_LOG(FI_LOG_INFO, __VA_ARGS__)
#define MM_WARN(...) MM_LOG(FI_LOG_WARN, __VA_ARGS__)

/* Records why caches will not use memmon. Standard error gets it unless the user chose that. */
void mm_stand_aside(enum mm_why why, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Log which sources run; and the kind of the process, if that has changed. */
void mm_log_sources(void);
void mm_log_process_kind(void);

void mm_log_totals(void);

/* intel.c: loads the providers that Intel MPI's libfabric skips if memmon's folder comes first. */
void mm_intel_restore_providers(const struct mm_libfabric *libfabric);

/* providers.c: the providers that libfabric has built in, has loaded, or is about to load. */
struct mm_found {
	struct fi_provider *provider;
	const char *file; /* NULL if it is built in */
};

/* `path` is the value of FI_PROVIDER_PATH, or NULL. Returns how many of that name there are. */
size_t mm_providers_find(const struct mm_libfabric *libfabric, const char *path, const char *name,
			 struct mm_found *found, size_t max);

/* node.c: what this node has that memmon must not displace, or cannot. */
bool mm_node_has_hfi1(void);

/* The name of a provider other than verbs that caches the registrations of a device here, or NULL.
 */
const char *mm_node_other_provider(void);

/* efa replaces FI_MR_CACHE_MAX_COUNT, even 0, when it opens a domain. Returns 0 without efa. */
size_t mm_node_efa_cache_count(void);

/* Whether libfabric will use kdreg2. `monitor` is the value of FI_MR_CACHE_MONITOR, or NULL. */
bool mm_node_uses_kdreg2(const char *monitor);

/* peek.c: reaches libfabric's private data through a pipe, which fails where an access would crash.
 */
struct mm_peek {
	int ends[2];
};

bool mm_peek_open(struct mm_peek *peek);
void mm_peek_close(struct mm_peek *peek);

/* Copies one word. Either address may be bad. */
bool mm_peek(struct mm_peek *peek, void *to, const void *from);

/* fid.c: the operations of a fid that can be closed and nothing else. */
#define MM_FID_OPS(close) \
	{ \
		sizeof(struct fi_ops), close, mm_no_bind, mm_no_control, mm_no_ops_open, \
			mm_no_tostr, mm_no_ops_set \
	}

int mm_no_bind(struct fid *fid, struct fid *bound, uint64_t flags);
int mm_no_control(struct fid *fid, int command, void *arg);
int mm_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
int mm_no_tostr(const struct fid *fid, char *text, size_t len);
int mm_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context);

/* dontfork.c: verbs' fork safety. */

void mm_dontfork_init(void);

/* For a range that was just registered. */
void mm_dontfork_ensure(const void *addr, size_t len);

#define MM_NAP (MM_MILLISECOND / 20)

/* For a rare wait on another thread. Unlike nanosleep(), it is no cancellation point. */
static inline void mm_nap(void)
{
	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){ 0, MM_NAP }, NULL);
}

/* Gives up after a second: exit() may have interrupted the mutex's holder. */
static inline bool mm_lock_briefly(pthread_mutex_t *mutex)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	return !pthread_mutex_timedlock(mutex, &deadline);
}

/*
 * report.c: arranges the reports that the process writes as it ends, and returns whether there are
 * any. `file` is the value of FI_MEMMON_REPORT.
 */
bool mm_report_at_exit(enum mm_report_mode mode, const char *file);
