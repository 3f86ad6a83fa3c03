/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Traced processes put events in one shared ring, and "fi_memmon run" writes them out. So they are
 * in one order, outlive a crash, and need no descriptor, which userfaultfd's reader does not have.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define MM_RING_NAME "memmon-trace"
#define MM_RING_VARIABLE "MEMMON_RUN_TRACE"
#define MM_RING_SLOTS 16384
/* How long either side waits for the other, which may have been stopped or killed. */
#define MM_RING_TIMEOUT_NS 1000000000

enum mm_event_kind {
	MM_EVENT_PROCESS, /* the first of a program */
	MM_EVENT_RELEASE,
	MM_EVENT_DEVICE,
	MM_EVENT_PD,
	MM_EVENT_CQ,
	MM_EVENT_QP,
	MM_EVENT_MR,
	MM_EVENT_KINDS,
};

enum {
	MM_EVENT_ENDS = 1, /* the call destroys its object */
	MM_EVENT_PINS = 2, /* the registration holds the pages that its range has now */
};

struct mm_event {
	uint64_t time; /* CLOCK_MONOTONIC, in nanoseconds */
	uint64_t lost; /* events dropped so far */
	int32_t pid, tid, error;
	uint32_t kind, flags;
	uint32_t lkey, rkey, qp_num;
	uint64_t object, device, pd;
	uint64_t address, length;
	uint64_t offset; /* of the call in its library */
	char call[32];
	char name[64]; /* of the device or program, or the source that saw a release */
	char library[192];
};

struct mm_ring_slot {
	_Atomic uint64_t filled; /* the event's position plus one */
	struct mm_event event;
};

struct mm_ring {
	alignas(64) _Atomic uint64_t head;
	_Atomic uint64_t lost;
	_Atomic uint64_t stuck; /* one more than a tail that a writer has given up on */
	alignas(64) _Atomic uint64_t tail;
	alignas(64) struct mm_ring_slot slots[MM_RING_SLOTS];
};

/* Whether an event's library is libfabric, or a provider that is a library of its own. */
static inline bool mm_is_libfabric(const char *library)
{
	return strstr(library, "libfabric.so") || strstr(library, "-fi.so");
}

static inline uint64_t mm_ring_time(void)
{
	struct timespec time = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
