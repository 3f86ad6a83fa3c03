/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A process's statistics as other processes read them. Records lie end to end on a board: a memfd
 * of the process's own, or the one that "fi_memmon run" keeps for all of its processes. Others
 * reach it through /proc/PID/fd, so the kernel decides who may, and no file outlives its users.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "range.h"
#include "stats.h"

#define MM_BOARD_NAME "memmon-stats"
#define MM_BOARD_VARIABLE "MEMMON_RUN_BOARD"
/* The layout may change in any release. */
#define MM_RECORD_MAGIC "memmon " MM_VERSION

struct mm_record {
	struct mm_stats stats;
	char magic[32];
	int32_t pid; /* in the process's own namespace */
	int32_t rank; /* -1 if no launcher gave one */
	char program[64], host[72], job[64];

	/* The provider's. */
	uint32_t loaded;
	_Atomic uint32_t started; /* a domain's cache has taken memmon as its monitor */
	char aside[160]; /* why it is not in charge */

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

#pragma GCC visibility pop
