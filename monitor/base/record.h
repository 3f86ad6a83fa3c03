/* SPDX-License-Identifier: BSD-2-Clause */
/* A process's record: who it is, and its statistics. */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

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
#define MM_RECORD_MAGIC "memmon " MM_VERSION " 4"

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
