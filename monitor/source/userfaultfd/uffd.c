// SPDX-License-Identifier: BSD-2-Clause
/*
 * Ranges are registered in write-protect mode and nothing is ever protected, so events arrive and
 * page faults do not. A release in a registered range sleeps until its event is read, so the
 * reader must outlast anything that the program does: it takes no signal, waits for no client,
 * and keeps the descriptor in a table of its own, where the program cannot close it.
 */
#include "uffd.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/base.h"
#include "core/core.h"
#include "uffd_abi.h"
#include "uffd_open.h"
#include "vma/vma.h"

/* Events can follow each other without a gap, but one that has been read is soon marked. */
#define SETTLE_YIELDS 200
#define SETTLE_NAPS 1000
#define QUIT_PATIENCE (1000 * MM_MILLISECOND)

enum { STOPPED, STARTING, FAILED, RUNNING, QUITTING };

static alignas(64) struct {
	struct mm_fd shared; /* the program's threads' copy */
	_Atomic int number; /* of both copies */
	_Atomic uint32_t state;
	_Atomic bool broken, strays;
	bool joinable;
	uint64_t features;
	pthread_t thread;
	void *doorbell; /* a registered page: discarding it wakes the reader */
} uffd;

/* Odd from before an event is read until it has been marked. */
static alignas(64) _Atomic unsigned long reading;

static struct mm_range doorbell(void)
{
	return mm_pages((uintptr_t)uffd.doorbell, 1);
}

static void mark(const struct uffd_msg *event)
{
	struct mm_range pages = { event->arg.remove.start, event->arg.remove.end };

	if (event->event == UFFD_EVENT_UNMAP) {
		mm_table_release(pages, MM_BY_USERFAULTFD, MM_UNMAPPED_ALREADY);
	} else if (event->event == UFFD_EVENT_REMOVE) {
		mm_table_release(pages, MM_BY_USERFAULTFD, MM_DISCARDING);
	} else if (event->event == UFFD_EVENT_REMAP) {
		/* The registration has moved along. MREMAP_DONTUNMAP sends no other event. */
		mm_uffd_note_strays();
		mm_table_release(mm_pages(event->arg.remap.from, event->arg.remap.len),
				 MM_BY_USERFAULTFD, MM_REPORTED);
	}
}

static void read_events(void)
{
	struct pollfd waiting = { .fd = uffd.number, .events = POLLIN };
	struct uffd_msg events[16] = { 0 };
	long len;

	if (mm_syscall(SYS_ppoll, &waiting, 1) < 0)
		mm_sleep(MM_MILLISECOND);
	reading++;
	len = mm_syscall(SYS_read, waiting.fd, events, sizeof(events));
	for (long i = 0; i < len / (long)sizeof(*events); i++)
		mark(&events[i]);
	reading++;
}

static void enter(uint32_t state)
{
	uffd.state = state;
	mm_wake(&uffd.state);
}

/* Registering first proves that no part belongs to a userfaultfd of the program's. */
static void unregister_if_ours(struct mm_range range)
{
	if (!mm_uffd_register(range))
		mm_uffd_unregister(range);
}

static bool clear_stray(const struct mm_mapping *mapping, void *unused)
{
	unregister_if_ours(mapping->range);
	return true;
}

static void *reader(void *unused)
{
	mm_syscall(SYS_prctl, PR_SET_NAME, "memmon-uffd");
	if (mm_uffd_isolate(uffd.number)) {
		enter(FAILED);
		return unused;
	}
	enter(RUNNING);
	while (uffd.state == RUNNING)
		read_events();
	/* From here, with a descriptor that works: a child's copy may keep the registrations. */
	mm_table_release_all(MM_BY_FLUSH);
	if (uffd.strays)
		mm_maps_scan(clear_stray, NULL);
	mm_uffd_unregister(doorbell());
	mm_syscall(SYS_close, uffd.number);
	uffd.number = -1;
	enter(STOPPED);
	return unused;
}

static const char *start_reader(void)
{
	if (!uffd.doorbell)
		uffd.doorbell = mm_map(mm_page_size);
	if (!uffd.doorbell)
		return "out of memory";
	if (mm_uffd_register(doorbell()))
		return "the kernel refuses to register memory";
	uffd.state = STARTING;
	if (mm_thread_start(&uffd.thread, reader))
		return "no thread can be started";
	uffd.joinable = true;
	while (uffd.state == STARTING)
		mm_wait(&uffd.state, STARTING, MM_FOREVER);
	return uffd.state == RUNNING ? NULL
				     : "its descriptor cannot be put out of the program's reach";
}

/* Makes an event. Under mlockall() the page must be unlocked first. */
static bool ring(void)
{
	long ret = mm_syscall(SYS_madvise, uffd.doorbell, mm_page_size, MADV_DONTNEED);

	if (ret) {
		mm_syscall(SYS_munlock, uffd.doorbell, mm_page_size);
		ret = mm_syscall(SYS_madvise, uffd.doorbell, mm_page_size, MADV_DONTNEED);
	}
	return !ret;
}

static const char *test(void)
{
	unsigned long before = reading;

	if (!ring() || reading == before)
		return "no event arrived in the self-test";
	return mm_uffd_settle() || !uffd.broken ? NULL
						: "it cannot tell when an event is in flight";
}

static bool quit(void)
{
	uint32_t expected = RUNNING;

	if ((atomic_compare_exchange_strong(&uffd.state, &expected, QUITTING) ||
	     expected == QUITTING) &&
	    !ring())
		return false;
	while (uffd.state == QUITTING)
		if (!mm_wait(&uffd.state, QUITTING, QUIT_PATIENCE))
			return false;
	return true;
}

void mm_uffd_stop(void)
{
	/* First, so that the reader holds the last copy and nothing is left registered after it. */
	mm_fd_close(&uffd.shared);
	uffd.broken = true;
	if (!quit())
		return;
	if (uffd.joinable)
		pthread_join(uffd.thread, NULL);
	mm_uffd_reset();
}

void mm_uffd_start(bool any_mapping)
{
	const char *why = "an earlier reader has not stopped";

	if (uffd.state == STOPPED)
		why = mm_tools_valgrind() ? "Valgrind does not support it"
					  : mm_uffd_open(&uffd.shared, any_mapping, &uffd.features);
	if (!why) {
		uffd.number = uffd.shared.fd;
		why = start_reader() ?: test();
	}
	if (why)
		mm_uffd_stop();
	mm_stats_source(MM_BY_USERFAULTFD, !why ? MM_RUNNING : MM_BROKEN, "%s",
			why					     ? why
			: uffd.features & MM_UFFD_WP_HUGETLBFS_SHMEM ? ""
								     : "private small pages only, "
								       "before Linux 5.19");
}

bool mm_uffd_running(void)
{
	return uffd.state == RUNNING && !uffd.broken;
}

bool mm_uffd_broken(void)
{
	if (uffd.state == RUNNING && !mm_fd_ours(&uffd.shared))
		uffd.broken = true;
	return uffd.broken;
}

void mm_uffd_reset(void)
{
	mm_fd_close(&uffd.shared);
	uffd.number = -1;
	uffd.state = STOPPED;
	uffd.broken = false;
	uffd.strays = false;
	uffd.joinable = false;
	reading = 0;
}

bool mm_uffd_await_marks(void)
{
	unsigned long seen = reading;

	for (int waits = 0; (seen & 1) && reading == seen; waits++) {
		if (waits < SETTLE_YIELDS)
			mm_syscall(SYS_sched_yield);
		else if (waits < SETTLE_YIELDS + SETTLE_NAPS)
			mm_sleep(MM_MILLISECOND / 10);
		else
			return false;
	}
	return true;
}

bool mm_uffd_settle(void)
{
	/* Never valid: the kernel answers EAGAIN while an event is in flight, and else EINVAL. */
	static const struct mm_uffd_writeprotect nothing;
	int yields = 0;
	long ret;

	while ((ret = mm_syscall(SYS_ioctl, mm_read_once(&uffd.number), MM_UFFDIO_WRITEPROTECT,
				 &nothing)) != -EINVAL) {
		if (ret != -EAGAIN)
			uffd.broken = true;
		if (ret != -EAGAIN || ++yields > SETTLE_YIELDS)
			return false;
		mm_syscall(SYS_sched_yield);
	}
	/*
	 * Every earlier event has been read. The fence keeps this load after the kernel's load of
	 * its count, which a releaser lowers only after the reader has made `reading` odd.
	 */
	mm_load_fence();
	return mm_uffd_await_marks();
}

int mm_uffd_register(struct mm_range range)
{
	struct uffdio_register request = { .range = { range.start, mm_range_len(range) },
					   .mode = UFFDIO_REGISTER_MODE_WP };
	long ret = mm_syscall(SYS_ioctl, uffd.number, UFFDIO_REGISTER, &request);

	if (ret == -ENOTTY)
		uffd.broken = true;
	return (int)ret;
}

void mm_uffd_unregister(struct mm_range range)
{
	struct uffdio_range request = { range.start, mm_range_len(range) };

	if (mm_syscall(SYS_ioctl, uffd.number, UFFDIO_UNREGISTER, &request))
		mm_uffd_note_strays();
}

bool mm_uffd_knows_private(struct mm_range range)
{
	struct mm_uffd_continue request = { .range = { range.start, mm_range_len(range) } };

	/*
	 * ENOENT unless one registered mapping holds the range, and then EINVAL unless the mapping
	 * has a page cache. If it has, a page may be mapped early, as by a read.
	 */
	return (uffd.features & MM_UFFD_MINOR_SHMEM) &&
	       mm_syscall(SYS_ioctl, uffd.number, MM_UFFDIO_CONTINUE, &request) == -EINVAL;
}

bool mm_uffd_confirms_private(struct mm_range range)
{
	return !(uffd.features & MM_UFFD_WP_HUGETLBFS_SHMEM) || mm_uffd_knows_private(range);
}

void mm_uffd_note_strays(void)
{
	uffd.strays = true;
}

bool mm_uffd_present(void)
{
	return uffd.state == RUNNING;
}

void mm_uffd_unsplit(struct mm_range range)
{
	/* Without a descriptor, only the reader can unregister. */
	if (mm_uffd_broken())
		quit();
	else
		unregister_if_ours(range);
}
