/* SPDX-License-Identifier: BSD-2-Clause */
/* What memmon has done in this process, and why. Plain data, which another process can read. */
#pragma once

#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "range.h"

/* The sources, with the names that settings and reports use. Each defines mm_NAME_source. */
// clang-format off
#define MM_EACH_SOURCE(source) \
	source(MEMHOOKS, memhooks) \
	source(USERFAULTFD, userfaultfd) \
	source(IMPORT, import) \
	source(CUDA, cuda) \
	source(FILES, files)
// clang-format on

#define MM_CAUSE_OF(id, name) MM_BY_##id,
#define MM_NAME_OF(id, name) #name,

/* Why a watch went stale. The sources come first. */
enum mm_cause {
	MM_EACH_SOURCE(MM_CAUSE_OF) MM_SOURCES,
	MM_BY_FORK = MM_SOURCES,
	MM_BY_FLUSH, /* or whenever a release may have been missed; reports call it "doubt" */
	MM_BY_EVICTION, /* to make room */
	MM_CAUSES,
};

static const char *const mm_cause_names[MM_CAUSES] = {
	MM_EACH_SOURCE(MM_NAME_OF) "fork",
	"doubt",
	"eviction",
};

/* Why a range was not watched. mm_reason_name() gives the name that reports use. */
enum mm_reason {
	MM_NO_SOURCE,
	MM_BAD_SETTING,
	MM_UNMAPPED,
	MM_FILE_BACKED,
	MM_SYSTEM_V, /* and no hook sees shmdt() */
	MM_LOADER, /* the loader unmaps it past every hook */
	MM_VALGRIND_HEAP,
	MM_KERNEL_REFUSED, /* userfaultfd cannot take this kind of memory */
	MM_OTHER_USERFAULTFD,
	MM_MAP_COUNT, /* too close to vm.max_map_count */
	MM_NO_RESOURCES, /* memory, descriptors or /proc */
	MM_TRY_AGAIN, /* an old entry is still cached, or a fork or a flush came between */
	MM_IMPORTER_REFUSED,
	MM_FILE_SYSTEM, /* a network, FUSE or unknown file system */
	MM_DEVICE, /* the mapping of a device */
	MM_NO_HANDLE, /* neither a path nor a descriptor leads to the file */
	MM_FILE_LIMIT, /* memmon's share of inotify or of mappings is used up */
	MM_GPU_MEMORY, /* and no running source sees its free */
	MM_MANAGED_MEMORY, /* CUDA moves its pages without a call */
	MM_HMM, /* it needs userfaultfd, which NVIDIA's HMM does not tolerate */
	MM_REASONS,
	MM_ACCEPTED = MM_REASONS,
};

static inline const char *mm_reason_name(enum mm_reason reason)
{
	static const char *const names[MM_REASONS] = {
		[MM_NO_SOURCE] = "no_source",
		[MM_BAD_SETTING] = "bad_setting",
		[MM_UNMAPPED] = "unmapped",
		[MM_FILE_BACKED] = "file_backed",
		[MM_SYSTEM_V] = "system_v",
		[MM_LOADER] = "library_data",
		[MM_VALGRIND_HEAP] = "valgrind_heap",
		[MM_KERNEL_REFUSED] = "kernel_refused",
		[MM_OTHER_USERFAULTFD] = "other_userfaultfd",
		[MM_MAP_COUNT] = "map_count",
		[MM_NO_RESOURCES] = "no_resources",
		[MM_TRY_AGAIN] = "settling",
		[MM_IMPORTER_REFUSED] = "importer_refused",
		[MM_FILE_SYSTEM] = "file_system",
		[MM_DEVICE] = "device",
		[MM_NO_HANDLE] = "no_handle",
		[MM_FILE_LIMIT] = "file_limit",
		[MM_GPU_MEMORY] = "gpu_memory",
		[MM_MANAGED_MEMORY] = "managed_memory",
		[MM_HMM] = "hmm",
	};

	return reason < MM_REASONS ? names[reason] : "unknown";
}

/* Whether a source runs, or why not. fi_memmon chooses its advice by this. */
enum mm_status {
	MM_NOT_STARTED,
	MM_RUNNING,
	MM_NOT_CHOSEN, /* by the settings */
	MM_NOT_NEEDED, /* by this process, so far */
	MM_NOT_BUILT,
	MM_FORBIDDEN, /* by a policy or a sandbox */
	MM_OLD_KERNEL,
	MM_OTHER_PATCHER, /* owns a function and hides its calls */
	MM_UNPATCHABLE, /* a function has no instruction that can be replaced safely */
	MM_BESIDE_HMM,
	MM_BROKEN,
	MM_FINISHED, /* the import source ran, and its last importer or domain has closed */
	MM_STATUSES,
};

/* What the code scan found. */
enum mm_process_kind {
	MM_UNSCANNED, /* there are no hooks, so the answer would change nothing */
	MM_SCANNING, /* treated as bypassing until the scan ends */
	MM_PLAIN,
	MM_BYPASSING,
};

#define MM_MAX_SYMBOLS 32
#define MM_HIT_COUNTERS 64
#define MM_MAX_OFFENDERS 8

struct mm_source_state {
	uint32_t status; /* enum mm_status */
	char note[124]; /* why not, or what it lacks */
};

struct mm_symbol_state {
	char name[32];
	char owner[64]; /* "memmon", the file name of another patcher, "nobody" or "unknown" */
	uint32_t seen; /* its calls reach memmon */
};

/* The declined misses of one reason in one file, or in one kind of mapping. */
struct mm_offender {
	uint64_t count, bytes;
	uint32_t reason; /* enum mm_reason */
	char what[108]; /* the end of a path that is longer */
};

/* One cache line, so that no two threads' hits write the same one. */
struct mm_hit_counter {
	alignas(64) _Atomic uint64_t own; /* by the one thread that has claimed this counter */
	_Atomic uint64_t shared; /* by threads that found every counter claimed */
};

struct mm_stats {
	struct mm_hit_counter hits[MM_HIT_COUNTERS];
	alignas(64) _Atomic uint64_t reports;
	alignas(64) _Atomic uint64_t watches;
	_Atomic uint64_t file_watches; /* those that the files source takes part in */
	_Atomic uint64_t shared_flushes; /* times that every watch of shared memory went stale */
	_Atomic uint64_t blind_releases; /* hooks saw a release, but not which pages it took */
	_Atomic uint64_t invalidated[MM_CAUSES];
	_Atomic uint64_t declined[MM_REASONS];
	/* Bytes in the registrations that caches hold, as far as they have told memmon. */
	_Atomic uint64_t pinned, peak_pinned;
	/* A try-lock for `offenders`. Nobody waits for it, and no lock is taken under it. */
	_Atomic bool offenders_busy;
	struct mm_offender offenders[MM_MAX_OFFENDERS];
	/* A forked child inherits the rest. */
	struct mm_source_state sources[MM_SOURCES];
	uint32_t process; /* enum mm_process_kind */
	char bypasser[192]; /* the path of the object that made it bypassing, or "io_uring" */
	char bypass[96]; /* what that object does, such as "makes an inline madvise call" */
	struct mm_symbol_state symbols[MM_MAX_SYMBOLS];
};

extern struct mm_stats *mm_stats;

static inline void mm_count(_Atomic uint64_t *counter)
{
	atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static inline uint64_t mm_stats_hits(const struct mm_stats *stats)
{
	uint64_t hits = 0;

	for (size_t i = 0; i < MM_HIT_COUNTERS; i++)
		hits += stats->hits[i].own + stats->hits[i].shared;
	return hits;
}

static inline uint64_t mm_stats_misses(const struct mm_stats *stats)
{
	uint64_t misses = stats->watches;

	for (size_t i = 0; i < MM_REASONS; i++)
		misses += stats->declined[i];
	return misses;
}

/* Starts a process's own counts; a forked child's begin at zero. */
void mm_stats_reset(void);

void mm_stats_source(enum mm_cause source, enum mm_status status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void mm_stats_process(enum mm_process_kind kind, const char *bypasser, const char *bypass);

/* `what` is the mapped file's path or the kind of mapping; NULL if that was not looked up. */
void mm_stats_decline(enum mm_reason reason, const void *addr, size_t len, const char *what);

/* Passes a line to the provider for libfabric's debug log. Not for hooks. */
void mm_debug(const char *format, ...) __attribute__((format(printf, 1, 2)));

void mm_stats_symbol(const char *name, const char *owner, int seen);

/*
 * A process's statistics as other processes read them. Records lie end to end in a memfd: one of
 * the process's own, or the one that "fi_memmon run" keeps for all of its processes. Others reach
 * it through /proc/PID/fd, so the kernel decides who may, and no file outlives its users.
 */
#define MM_RECORDS_NAME "memmon-stats"
#define MM_RECORDS_VARIABLE "MEMMON_RUN_RECORDS"
/* Room for the records that others append between the check of a memfd's size and a write. */
#define MM_RECORDS_HEADROOM 1024
/* Raise the last number with any change to struct mm_record: running jobs outlive an upgrade. */
#define MM_RECORD_MAGIC "memmon " MM_VERSION " 3"

/* Names the file for a report, as FI_MEMMON_REPORT does. "fi_memmon run --shared" sets it. */
#define MM_SHARED_VARIABLE "MEMMON_RUN_SHARED"

/* Whether the plugin is the monitor of libfabric's caches, or why not. */
enum mm_role {
	MM_ROLE_NOT_LOADED,
	MM_ROLE_MONITOR,
	MM_ROLE_OFF,
	MM_ROLE_CACHE_DISABLED,
	MM_ROLE_KDREG2,
	MM_ROLE_HFI1,
	MM_ROLE_EARLIER_IMPORT,
	MM_ROLE_OLD_LIBFABRIC,
	MM_ROLE_EMBEDDED_LIBFABRIC, /* whose functions have no symbols */
	MM_ROLE_SECOND_LIBFABRIC,
	MM_ROLE_SEPARATE_PROVIDER,
	MM_ROLES,
};

struct mm_record {
	struct mm_stats stats;
	char magic[32];
	int32_t pid; /* in the process's own namespace */
	int32_t rank, size; /* -1 and 0 if no launcher gave them */
	uint32_t forked;
	char program[64], host[72], job[64];
	char step[64]; /* tells apart the launches within a job */
	uint64_t pinned_limit; /* RLIMIT_MEMLOCK */
	uint64_t vm_pin; /* the most that a sample of the kernel's VmPin has shown, in bytes */

	char libfabric[192]; /* the file whose libfabric loaded the plugin */
	uint32_t libfabric_version; /* as from fi_version(), or 0 */
	uint32_t role; /* enum mm_role */
	char why[320]; /* the role in words, unless it is MM_ROLE_MONITOR */
	_Atomic uint32_t started; /* a domain's cache has taken memmon as its monitor */

	_Atomic uint32_t traced; /* the counts include the watches of a verbs trace */
};

static inline size_t mm_record_stride(void)
{
	return mm_range_round(0, sizeof(struct mm_record), (size_t)getpagesize()).end;
}

/* A memfd that cannot shrink, so that no mapping of it ever gets SIGBUS. Sets errno on failure. */
static inline int mm_memfd_create(const char *name)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd >= 0)
		fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK);
	return fd;
}

/* Whether a link in /proc/PID/fd leads to a memfd of this name. Opening anything else may act. */
static inline bool mm_memfd_is(const char *link, const char *name)
{
	static const char prefix[] = "/memfd:";
	char target[64] = "";
	const char *rest = target + sizeof(prefix) - 1;

	return link && readlink(link, target, sizeof(target) - 1) > 0 &&
	       !strncmp(target, prefix, sizeof(prefix) - 1) && !strncmp(rest, name, strlen(name)) &&
	       !strcmp(rest + strlen(name), " (deleted)");
}

/* Fills in who the calling process is. */
void mm_record_identify(struct mm_record *record);

#pragma GCC visibility push(default)

/*
 * The caller's record, which the first call publishes; later calls are safe in a signal handler.
 * NULL in a forked child that has not used memmon yet, and so still sees its parent's.
 */
struct mm_record *memmon_private_record(void);

/*
 * Records the libfabric that has loaded the plugin, and returns NULL. Later calls record nothing,
 * and return the first caller's `base`, which is an address that identifies its libfabric.
 */
const void *memmon_private_claim_libfabric(const void *base, const char *path, uint32_t version);

/* Records the plugin's role. The first reason for not being the monitor normally stays. */
void memmon_private_note_role(enum mm_role role, const char *why);

/* Records that a domain's cache has taken memmon as its monitor. */
void memmon_private_note_domain(void);

/* Records that a verbs trace watches registrations. */
void memmon_private_note_trace(void);

/* Samples VmPin and RLIMIT_MEMLOCK into the record. Safe in a signal handler. */
void memmon_private_note_pinned(void);

/*
 * write() of all the bytes. It raises neither SIGPIPE nor SIGXFSZ, and gives up on a pipe that
 * stays full for two seconds. Returns 0 or a negative errno. Safe in a signal handler.
 */
int memmon_private_write(int fd, const void *bytes, size_t len);

/* One line on standard error, from the first rank of a node. */
void memmon_private_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Has `log` called with each line of mm_debug(). */
void memmon_private_debug_to(void (*log)(const char *line));

#pragma GCC visibility pop
