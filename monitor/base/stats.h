/* SPDX-License-Identifier: BSD-2-Clause */
/* What memmon has done in this process, and why. Plain data, which another process can read. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "policy.h"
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
	_Atomic uint64_t checked; /* those of both that cost a system call */
};

/* What the plugin's caches of verbs domains have done, summed over the domains. */
struct mm_cache_stats {
	_Atomic uint64_t domains; /* that have had such a cache */
	_Atomic uint64_t max_count, max_size; /* the limits of each */
	_Atomic uint64_t evicted_for_count, evicted_for_size; /* entries dropped at each limit */
	_Atomic uint64_t memlock_retries; /* times that entries were dropped for locked memory */
	_Atomic uint64_t memlock_failures; /* registrations that failed for it all the same */
	char why_not[120]; /* why a verbs domain has kept its own cache; or empty */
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
	struct mm_cache_stats cache;
	/* A try-lock for `offenders`. Nobody waits for it, and no lock is taken under it. */
	_Atomic bool offenders_busy;
	struct mm_offender offenders[MM_MAX_OFFENDERS];
	/* A forked child inherits the rest. */
	struct mm_source_state sources[MM_SOURCES];
	struct mm_coverage coverage; /* at the last miss, or the last client's opening */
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
