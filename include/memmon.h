/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * memmon: learn when the pages behind a range of memory are released. See memmon(3).
 * Unless noted, a function returns 0 or a negative errno value.
 */
#ifndef MEMMON_H
#define MEMMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memmon;
struct memmon_watch;

/* Has memmon watch CUDA's frees too, for the whole process; see fi_memmon(7). */
#define MEMMON_CUDA UINT64_C(1)
/* The client registers each range right after watching it, and unwatches it if that fails. */
#define MEMMON_PIN UINT64_C(2)

struct memmon_attr {
	size_t size; /* sizeof(struct memmon_attr) */
	uint64_t flags;
	/* Optional. Runs on memmon's thread, or in memmon_progress(), for each stale watch. */
	void (*stale)(void *context, const void *addr, size_t len);
	void *context;
};

/* Totals over all clients. */
struct memmon_counters {
	size_t size; /* sizeof(struct memmon_counters) */
	uint64_t watches; /* ranges accepted */
	uint64_t declined; /* ranges turned down */
	uint64_t hits; /* times that a watch was found valid */
	uint64_t invalidations; /* watches that went stale */
	uint64_t reports; /* releases that runtimes reported */
};

int memmon_open(const struct memmon_attr *attr, struct memmon **client);
int memmon_close(struct memmon *client);

int memmon_watch(struct memmon *client, const void *addr, size_t len, struct memmon_watch **watch);
int memmon_unwatch(struct memmon_watch *watch);

/* Returns 0 once the watch is stale, as after a release of one of its pages; until then, 1. */
int memmon_valid(struct memmon_watch *watch);
/* The same for a use of only some of the watch's bytes, which can be cheaper to check. */
int memmon_valid_range(struct memmon_watch *watch, const void *addr, size_t len);

/* Runs the client's callbacks that are due, on the calling thread. */
int memmon_progress(struct memmon *client);

/* Makes every client's watches of these pages stale. memmon_flush() waits for their callbacks. */
int memmon_report(const void *addr, size_t len);
int memmon_flush(const void *addr, size_t len);

int memmon_counters(struct memmon_counters *counters);

#ifdef __cplusplus
}
#endif

#endif
