/* SPDX-License-Identifier: BSD-2-Clause */
/* What memmon has done in this process, and why. Plain data, which another process can read. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

/* Why a watch went stale. The sources come first. */
enum mm_cause {
	MM_BY_MEMHOOKS,
	MM_BY_USERFAULTFD,
	MM_BY_IMPORT,
	MM_BY_CUDA,
	MM_SOURCES,
	MM_BY_FORK = MM_SOURCES,
	MM_BY_DOUBT, /* a release may have been missed */
	MM_BY_EVICTION, /* to make room */
	MM_CAUSES,
};

static const char *const mm_cause_names[MM_CAUSES] = {
	[MM_BY_MEMHOOKS] = "memhooks", [MM_BY_USERFAULTFD] = "userfaultfd",
	[MM_BY_IMPORT] = "import",     [MM_BY_CUDA] = "cuda",
	[MM_BY_FORK] = "fork",	       [MM_BY_DOUBT] = "doubt",
	[MM_BY_EVICTION] = "eviction",
};

/* Why a range was not watched. */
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
	MM_SETTLING, /* an old registration of the range may still be cached */
	MM_IMPORTER_REFUSED,
	MM_REASONS,
};

#define MM_MAX_SYMBOLS 28

struct mm_source_state {
	uint32_t running;
	char note[124]; /* why not, or what it lacks */
};

struct mm_symbol_state {
	char name[32];
	char owner[64]; /* "memmon", the file name of another patcher, "nobody" or "unknown" */
	uint32_t seen; /* its calls reach memmon */
};

struct mm_stats {
	/* A cache line for each kind of writer, so that a release never slows a hit. */
	alignas(64) _Atomic uint64_t cache_hits; /* the provider's, under libfabric's lock */
	alignas(64) _Atomic uint64_t client_hits;
	alignas(64) _Atomic uint64_t reports;
	alignas(64) _Atomic uint64_t watches;
	_Atomic uint64_t invalidated[MM_CAUSES];
	_Atomic uint64_t declined[MM_REASONS];
	struct mm_source_state sources[MM_SOURCES];
	struct mm_symbol_state symbols[MM_MAX_SYMBOLS];
};

extern struct mm_stats *mm_stats;

static inline void mm_count(_Atomic uint64_t *counter)
{
	atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

/* Starts a process's own counts; a forked child's begin at zero. */
void mm_stats_reset(void);

void mm_stats_source(enum mm_cause source, int running, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void mm_stats_symbol(const char *name, const char *owner, int seen);
