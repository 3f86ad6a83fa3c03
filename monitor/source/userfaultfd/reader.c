// SPDX-License-Identifier: BSD-2-Clause
/*
 * Ranges are registered in write-protect mode and nothing is ever protected, so events arrive and
 * page faults do not. A release in a registered range sleeps until its event is read, so the
 * reader must outlast anything that the program does: it takes no signal, waits for no client,
 * and keeps the descriptor in a table of its own, where the program cannot close it.
 */
#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>

#include "uffd.h"

/* A waiter retries at once at first, and then sleeps, so that a reader on its CPU can run. */
#define DRAIN_SPIN (MM_MILLISECOND / 50)
#define DRAIN_SLEEP (MM_MILLISECOND / 100)
#define READER_TIMEOUT (1000 * MM_MILLISECOND)

enum { STOPPED, STARTING, FAILED, RUNNING, QUITTING };

static alignas(64) struct {
	struct mm_fd shared; /* the program's threads' copy */
	_Atomic int number; /* of both copies */
	_Atomic uint32_t state;
	_Atomic bool broken, untracked;
	_Atomic bool counts_events;
	_Atomic bool relied_on; /* watches may rely on it, so its end must flush them */
	bool joinable;
	int isolate_error; /* why the state is FAILED */
	uint64_t features;
	pthread_t thread;
	void *_Atomic wake_page; /* registered: discarding it wakes the reader */
} uffd;

/* Odd from before an event is read until it has been marked. */
static alignas(64) _Atomic unsigned long reading;

static const struct mm_uffd_failure success = { NULL, MM_RUNNING };

static struct mm_range wake_page(void)
{
	return mm_pages((uintptr_t)uffd.wake_page, 1);
}

/*
 * The range is never valid: the answer is EAGAIN while an event is in flight, and else EINVAL. A
 * few other files say EINVAL too, so the descriptor has a number that a program is unlikely to
 * reuse.
 */
static long ask_for_events(void)
{
	static const struct mm_uffd_writeprotect nothing;

	return mm_syscall(SYS_ioctl, mm_read_once(&uffd.number), MM_UFFDIO_WRITEPROTECT, &nothing);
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
		mm_uffd_note_untracked();
		mm_table_release(mm_pages(event->arg.remap.from, event->arg.remap.len),
				 MM_BY_USERFAULTFD, MM_REPORTED);
		/* Without a count, nothing shows that the UNMAP event of `to` is still to come. */
		if (!uffd.counts_events)
			mm_table_release(mm_pages(event->arg.remap.to, event->arg.remap.len),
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

/* Registering first proves that the mapping does not belong to a userfaultfd of the program's. */
static bool unregister_mapping(const struct mm_mapping *mapping, void *unused)
{
	if (!mm_uffd_register(mapping->range))
		mm_uffd_unregister(mapping->range);
	return true;
}

/*
 * The mremap() in move_wake_page() sends two events, one after the other. Once the first has been
 * read, a kernel that keeps only a flag denies that the second is in flight.
 */
static void test_counting(void)
{
	struct pollfd waiting = { .fd = uffd.number, .events = POLLIN };
	struct uffd_msg event = { 0 };

	mm_syscall(SYS_ppoll, &waiting, 1);
	if (mm_syscall(SYS_read, waiting.fd, &event, sizeof(event)) > 0 &&
	    event.event == UFFD_EVENT_REMAP && mm_syscall(SYS_ppoll, &waiting, 1) > 0)
		uffd.counts_events = ask_for_events() == -EAGAIN;
}

static void *reader(void *unused)
{
	mm_syscall(SYS_prctl, PR_SET_NAME, "memmon-uffd");
	uffd.isolate_error = mm_fd_isolate(uffd.number);
	if (uffd.isolate_error) {
		enter(FAILED);
		return unused;
	}
	enter(RUNNING);
	test_counting();
	while (uffd.state == RUNNING)
		read_events();
	/* A failed start must not flush: admission would try again at once, and for ever. */
	if (uffd.relied_on)
		mm_table_flush(MM_BY_FLUSH, "userfaultfd has stopped");
	/* Closing is not enough, since a child's copy of the descriptor keeps the registrations. */
	if (uffd.untracked)
		mm_vma_scan(unregister_mapping, NULL);
	mm_uffd_unregister(wake_page());
	mm_syscall(SYS_close, uffd.number);
	uffd.number = -1;
	enter(STOPPED);
	return unused;
}

static struct mm_uffd_failure start_reader(void)
{
	int ret;

	if (!uffd.wake_page)
		uffd.wake_page = mm_map(mm_page_size);
	ret = uffd.wake_page ? mm_uffd_register(wake_page()) : -ENOMEM;
	if (ret)
		return mm_uffd_fail(ret, "the kernel refuses to register memory");
	uffd.state = STARTING;
	/* Any failure counts as a shortage, so that a bypassing process stays uncached. */
	if (mm_thread_start(&uffd.thread, reader, NULL))
		return mm_uffd_fail(-EAGAIN, NULL);
	uffd.joinable = true;
	while (uffd.state == STARTING)
		mm_wait(&uffd.state, STARTING, MM_FOREVER);
	if (uffd.state != RUNNING)
		return mm_uffd_fail(uffd.isolate_error,
				    "its descriptor cannot be put out of the program's reach");
	return success;
}

/* Makes an event. Under mlockall() the page must be unlocked first. */
static bool wake_reader(void)
{
	long ret = mm_syscall(SYS_madvise, uffd.wake_page, mm_page_size, MADV_DONTNEED);

	if (ret) {
		mm_syscall(SYS_munlock, uffd.wake_page, mm_page_size);
		ret = mm_syscall(SYS_madvise, uffd.wake_page, mm_page_size, MADV_DONTNEED);
	}
	return !ret;
}

/* Makes the events for test_counting(). The page takes its registration along. */
static bool move_wake_page(void)
{
	void *to = mm_map(mm_page_size);

	if (!to)
		return false;
	if (mm_failed(mm_syscall(SYS_mremap, uffd.wake_page, mm_page_size, mm_page_size,
				 MREMAP_MAYMOVE | MREMAP_FIXED, to))) {
		mm_syscall(SYS_munmap, to, mm_page_size);
		return false;
	}
	uffd.wake_page = to;
	return true;
}

static struct mm_uffd_failure self_test(void)
{
	unsigned long before = reading;

	if (!move_wake_page())
		return mm_uffd_fail(-ENOMEM, NULL);
	if (!wake_reader() || reading == before)
		return mm_uffd_fail(0, "no event arrived in the self-test");
	if (!mm_uffd_drain(READER_TIMEOUT) && uffd.broken)
		return mm_uffd_fail(0, "it cannot tell when an event is in flight");
	return success;
}

static bool quit(void)
{
	uint32_t expected = RUNNING;

	if ((atomic_compare_exchange_strong(&uffd.state, &expected, QUITTING) ||
	     expected == QUITTING) &&
	    !wake_reader())
		return false;
	while (uffd.state == QUITTING)
		if (!mm_wait(&uffd.state, QUITTING, READER_TIMEOUT))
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

static struct mm_uffd_failure open_descriptor(void)
{
	if (mm_tools_valgrind())
		return (struct mm_uffd_failure){ "Valgrind does not support it", MM_BROKEN };
	if (!mm_fork_page->wiped_by_kernel)
		return (struct mm_uffd_failure){ "the kernel lacks MADV_WIPEONFORK",
						 MM_OLD_KERNEL };
	if (uffd.state != STOPPED)
		return (struct mm_uffd_failure){ "an earlier reader has not stopped", MM_BROKEN };
	return mm_uffd_open(&uffd.shared, &uffd.features);
}

static struct mm_uffd_failure publish(struct mm_uffd_failure failure)
{
	if (failure.why)
		mm_stats_source(MM_BY_USERFAULTFD, failure.status, "%s", failure.why);
	else if (mm_uffd_takes_shared())
		mm_stats_source(MM_BY_USERFAULTFD, MM_RUNNING, "%s", "");
	else
		mm_stats_source(MM_BY_USERFAULTFD, MM_RUNNING,
				"private small pages only, before Linux 5.19");
	return failure;
}

struct mm_uffd_failure mm_uffd_probe(void)
{
	struct mm_uffd_failure failure = open_descriptor();

	mm_fd_close(&uffd.shared);
	return publish(failure);
}

struct mm_uffd_failure mm_uffd_start(void)
{
	struct mm_uffd_failure failure = open_descriptor();

	if (!failure.why) {
		/* A hit that raced the last stop may have found the descriptor closed. */
		uffd.broken = false;
		uffd.number = uffd.shared.fd;
		failure = start_reader();
	}
	if (!failure.why)
		failure = self_test();
	if (failure.why)
		mm_uffd_stop();
	return publish(failure);
}

bool mm_uffd_counts_events(void)
{
	return uffd.counts_events;
}

bool mm_uffd_running(void)
{
	return uffd.state == RUNNING && !uffd.broken;
}

bool mm_uffd_broken(void)
{
	if (uffd.state == RUNNING && !mm_fd_marked(uffd.shared.fd))
		uffd.broken = true;
	return uffd.broken;
}

void mm_uffd_reset(void)
{
	mm_fd_close(&uffd.shared);
	uffd.number = -1;
	uffd.state = STOPPED;
	uffd.broken = false;
	uffd.untracked = false;
	uffd.counts_events = false;
	uffd.relied_on = false;
	uffd.joinable = false;
	reading = 0;
}

struct wait {
	long timeout, began;
};

/* Waits a little. Returns false once the timeout has passed since the first call. */
static bool wait_for_reader(struct wait *wait)
{
	long now = mm_time(CLOCK_MONOTONIC);

	wait->began = wait->began ?: now;
	if (now - wait->began > wait->timeout)
		return false;
	if (now - wait->began > DRAIN_SPIN)
		mm_sleep(DRAIN_SLEEP);
	return true;
}

static bool drain_reader(struct wait *wait)
{
	unsigned long seen = reading;

	while ((seen & 1) && reading == seen)
		if (!wait_for_reader(wait))
			return false;
	return true;
}

bool mm_uffd_drain_reader(long timeout)
{
	return drain_reader(&(struct wait){ timeout });
}

/* An unmap is reported after it has happened, so another thread can have the address first. */
bool mm_uffd_drain(long timeout)
{
	struct wait wait = { timeout };
	long ret;

	if (uffd.state != RUNNING)
		return false;
	while ((ret = ask_for_events()) != -EINVAL) {
		if (ret != -EAGAIN)
			uffd.broken = true;
		if (ret != -EAGAIN || !wait_for_reader(&wait))
			return false;
	}
	/*
	 * Every earlier event has been read. The fence keeps the load of `reading` after the
	 * kernel's load of its count, which a releaser lowers only after the reader has made
	 * `reading` odd.
	 */
	mm_load_fence();
	return drain_reader(&wait);
}

/* ENOENT unless one registered mapping holds the range. It stops at a page that is present. */
static long map_zero_pages(struct mm_range range)
{
	struct uffdio_zeropage request = { .range = { range.start, mm_range_len(range) } };
	long ret = mm_syscall(SYS_ioctl, uffd.number, UFFDIO_ZEROPAGE, &request);

	return ret == -EEXIST || request.zeropage > 0 ? 0 : ret;
}

static bool is_registered(struct mm_range range, struct wait *wait)
{
	uintptr_t middle = mm_pages(range.start + mm_range_len(range) / 2, 1).start;
	long ret;

	while ((ret = map_zero_pages(range)) == -EAGAIN)
		if (!wait_for_reader(wait))
			return false;
	/* The range may span several mappings. */
	if (ret == -ENOENT && middle > range.start)
		return is_registered((struct mm_range){ range.start, middle }, wait) &&
		       is_registered((struct mm_range){ middle, range.end }, wait);
	if (ret && ret != -ENOENT)
		uffd.broken = true;
	return !ret;
}

bool mm_uffd_is_registered(struct mm_range range, long timeout)
{
	struct wait wait = { timeout };
	bool registered = is_registered(range, &wait);

	/* As in mm_uffd_drain(): UFFDIO_ZEROPAGE has read the kernel's flag. */
	mm_load_fence();
	return registered && drain_reader(&wait);
}

bool mm_uffd_takes_shared(void)
{
	return uffd.features & MM_UFFD_WP_HUGETLBFS_SHMEM;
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

int mm_uffd_unregister(struct mm_range range)
{
	struct uffdio_range request = { range.start, mm_range_len(range) };
	/* The number may be that of a userfaultfd of the program's by now. */
	long ret = mm_fd_marked(uffd.number)
			   ? mm_syscall(SYS_ioctl, uffd.number, UFFDIO_UNREGISTER, &request)
			   : -EBADF;

	if (ret)
		mm_uffd_note_untracked();
	return (int)ret;
}

bool mm_uffd_knows_private(struct mm_range range)
{
	struct mm_uffd_continue request = { .range = { range.start, mm_range_len(range) } };

	/*
	 * ENOENT unless one registered mapping holds the range, and then EINVAL unless it is of
	 * tmpfs or hugetlbfs. If it is, a page may be mapped early, as by a read.
	 */
	return (uffd.features & MM_UFFD_MINOR_SHMEM) &&
	       mm_syscall(SYS_ioctl, uffd.number, MM_UFFDIO_CONTINUE, &request) == -EINVAL;
}

void mm_uffd_note_untracked(void)
{
	uffd.untracked = true;
}

void mm_uffd_set_relied_on(bool relied_on)
{
	mm_write_once(&uffd.relied_on, relied_on);
}

bool mm_uffd_has_reader(void)
{
	return uffd.state == RUNNING;
}

bool mm_uffd_let_go(struct mm_range range)
{
	int ret;

	/* Without a descriptor, only the reader can unregister. */
	if (mm_uffd_broken())
		return quit();
	/* As in unregister_mapping(). EINVAL means memory that cannot have been registered. */
	ret = mm_uffd_register(range) ?: mm_uffd_unregister(range);
	/* An mremap() that made the range has sent an event, which the next hit would wait for. */
	mm_uffd_drain_reader(MM_UFFD_PREEMPTION_TIMEOUT);
	return !ret || ret == -EINVAL;
}
