/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The policy: which sources watch a kind of memory in a process, or why it is declined.
 * monitor/policy.c is pure, so the plugin and the tool compile it in.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "reasons.h"

/* A mask, since a range can span several mappings. */
enum mm_kind {
	MM_PRIVATE = 1 << 0, /* anonymous */
	MM_SHARED = 1 << 1, /* anonymous */
	MM_HUGE = 1 << 2, /* anonymous, from hugetlbfs */
	MM_SEGMENT = 1 << 3, /* System V */
	MM_FILE = 1 << 4, /* any file or device that is not listed here */
	MM_NVIDIA = 1 << 5, /* a device in /dev/nvidia* */
	MM_PROGRAM_DATA = 1 << 6, /* the loader's private mapping of the program's file */
	MM_LIBRARY_DATA = 1 << 7, /* the same of a library, which dlclose() unmaps */

	/* The rest add to one of those. */
	MM_EXECUTABLE = 1 << 8,
	MM_REACHABLE = 1 << 9, /* MM_SHARED or MM_HUGE that another process may have mapped */
	MM_MANAGED = 1 << 10, /* MM_NVIDIA: /dev/nvidia-uvm */
	/* An MM_FILE with none of these four is on tmpfs, ramfs or hugetlbfs. */
	MM_ON_DISK = 1 << 11, /* on a file system that only this kernel changes */
	MM_ON_OTHER = 1 << 12, /* on a network, FUSE, stacked or unknown file system */
	MM_WRITTEN_BACK = 1 << 13, /* one of those two, and MAP_SHARED */
	MM_NOT_REGULAR = 1 << 14, /* a device, a socket or a ring */
};

/* The system calls that some code makes past libc. */
enum mm_calls {
	MM_CALLS_SHMAT = 1 << 0,
	MM_CALLS_SHMDT = 1 << 1,
	MM_CALLS_REMAP_FILE_PAGES = 1 << 2,
	MM_CALLS_OTHER = 1 << 3, /* those that userfaultfd reports */
	MM_CALLS_UNKNOWN = 1 << 4, /* the number was not found, or the code cannot be read */
	MM_CALLS_MPROTECT = 1 << 5, /* on a kernel that then copies pinned pages */
	/* These replace any memory, and send userfaultfd no event; shmat() does with SHM_REMAP. */
	MM_CALLS_UNSEEN = MM_CALLS_SHMAT | MM_CALLS_MPROTECT,
};

/* What the sources can be relied on for at the moment. Each update() op fills in its part. */
struct mm_coverage {
	/* mm_sources_update() sets these. */
	bool for_watch; /* a watch comes next; else a client is opening */
	bool patches_changed; /* someone has written to patched code since the last time */
	bool cuda_asked; /* a client has opened with MEMMON_CUDA */
	bool valgrind;
	bool bad_setting;
	uint8_t allowed; /* the MM_SOURCE() bits that FI_MEMMON_SOURCES allows */
	uint8_t files; /* enum mm_files_mode */

	bool hooks; /* every call of libc's is seen before it is made */
	bool loader; /* and every call of the loader's */
	bool plain; /* and no other code makes such calls */
	bool scanning; /* some code is yet to be read */
	uint8_t unseen_calls; /* enum mm_calls */
	bool userfaultfd;
	bool userfaultfd_shared; /* it also takes tmpfs and hugetlbfs (Linux 5.19) */
	uint8_t without_userfaultfd; /* the enum mm_reason for a process that needs and lacks it */
	bool importers;
	bool cuda;
};

struct mm_decision {
	enum mm_reason reason; /* MM_ACCEPTED, or why the memory is declined */
	uint8_t sources; /* the MM_SOURCE() bits of those that watch it */
	bool partial; /* they can miss a release that the hooks, or userfaultfd, would add */
};

/* A source may still decline one range of an accepted kind, for lack of a resource or a handle. */
struct mm_decision mm_policy(const struct mm_coverage *coverage, unsigned int kind);

/* The decision for a process, from its statistics. MM_PRIVATE stands for the process as a whole. */
struct mm_stats;
struct mm_decision mm_policy_of(const struct mm_stats *stats, unsigned int kind);

/* The kinds of memory in users' words, for tables. The last has no name. */
extern const struct mm_named_kind {
	const char *name;
	unsigned int kind;
} mm_named_kinds[];
