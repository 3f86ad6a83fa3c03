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

/* Has memmon watch CUDA's frees too, for the whole process; see fi_memmon_cuda(7). */
#define MEMMON_CUDA UINT64_C(1)

struct memmon_attr {
	size_t size; /* sizeof(struct memmon_attr) */
	uint64_t flags;
	/* Optional. Runs on memmon's thread soon after a watch went stale, with its range. */
	void (*stale)(void *context, const void *addr, size_t len);
	void *context;
};

/* Totals over all clients; see memmon_counters(3). */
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

int memmon_report(const void *addr, size_t len);
int memmon_counters(struct memmon_counters *counters);

#ifdef __cplusplus
}
#endif

#endif
