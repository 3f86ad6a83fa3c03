/* SPDX-License-Identifier: BSD-2-Clause */
/* A process's record: who it is, and its statistics. */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "output.h"
#include "stats.h"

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
#define MM_RECORD_MAGIC "memmon " MM_VERSION " 5"

struct mm_record {
	struct mm_stats stats;
	char magic[32];
	int32_t pid; /* in the process's own namespace */
	int32_t rank, size; /* -1 and 0 if no launcher gave them */
	uint32_t forked;
	char program[64], host[72], job[64];
	char step[64]; /* tells apart the launches within a job */
	_Atomic uint64_t pinned_limit; /* RLIMIT_MEMLOCK */
	_Atomic uint64_t
		vm_pin; /* the most that a sample of the kernel's VmPin has shown, in bytes */
	/* For the plugin and the tools, which lay it out. A forked child inherits it. */
	alignas(8) char notes[640];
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

/* Publishes the record. Returns false in a forked child that still sees its parent's. */
bool mm_record_is_own(void);

/* Fills in who the calling process is. */
void mm_record_identify(struct mm_record *record);

static inline uint64_t mm_memlock_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) ? UINT64_MAX : limit.rlim_cur;
}

#pragma GCC visibility push(default)

/*
 * The caller's own record. The first call publishes it, which moves it, and a forked child's first
 * call leaves its parent's. Not for a signal handler.
 */
struct mm_record *memmon_private_record(void);

/* The statistics where they are now: perhaps unpublished, or still the parent's. */
struct mm_stats *memmon_private_stats(void);

#pragma GCC visibility pop

/* The record around those statistics. Safe in a signal handler. */
static inline struct mm_record *mm_record_peek(void)
{
	return (struct mm_record *)memmon_private_stats();
}
