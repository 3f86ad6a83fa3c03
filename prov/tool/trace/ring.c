// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "trace.h"

#define NAP_NS 200000

static struct mm_ring *ring;

static void attach(void)
{
	const char *link = secure_getenv(MM_RING_VARIABLE);
	int fd = mm_memfd_is(link, MM_RING_NAME) ? open(link, O_RDWR | O_CLOEXEC) : -1;
	void *mapped = MAP_FAILED;

	if (fd < 0)
		return;
	if (lseek(fd, 0, SEEK_END) == sizeof(*ring))
		mapped = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (mapped != MAP_FAILED)
		ring = mapped;
}

bool mm_ring_ready(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, attach);
	return ring;
}

void mm_copy_name(char *field, size_t size, const char *name)
{
	size_t len = strlen(name), kept = mm_min(len, size - 1);

	memcpy(field, name + len - kept, kept + 1);
}

/* A reader that is gone costs one wait in all, and not one for each event. */
static bool await_reader(uint64_t tail)
{
	uint64_t deadline = mm_ring_time() + MM_RING_TIMEOUT_NS;

	while (ring->tail == tail) {
		if (ring->stuck == tail + 1 || mm_ring_time() > deadline) {
			ring->stuck = tail + 1;
			return false;
		}
		syscall(SYS_nanosleep, &(struct timespec){ 0, NAP_NS }, NULL);
	}
	return true;
}

static void put(struct mm_event *event)
{
	for (;;) {
		/* The tail is read first, so that it is never beyond the head. */
		uint64_t tail = ring->tail, head = ring->head;
		struct mm_ring_slot *slot = &ring->slots[head % MM_RING_SLOTS];

		if (head - tail >= MM_RING_SLOTS) {
			if (await_reader(tail))
				continue;
			ring->lost++;
			return;
		}
		/* The time is taken while the head stands still, so that times never fall. */
		event->time = mm_ring_time();
		event->lost = ring->lost;
		if (atomic_compare_exchange_weak(&ring->head, &head, head + 1)) {
			slot->event = *event;
			slot->filled = head + 1;
			return;
		}
	}
}

static __attribute__((noinline)) void announce(int32_t pid, int32_t tid)
{
	struct mm_event first = {
		.kind = MM_EVENT_PROCESS, .call = "process", .pid = pid, .tid = tid
	};

	MM_COPY_NAME(first.name, program_invocation_short_name);
	put(&first);
}

void mm_ring_write(struct mm_event *event)
{
	static _Atomic int32_t announced;
	int saved_errno = errno;

	event->pid = getpid();
	event->tid = (int32_t)syscall(SYS_gettid);
	if (atomic_exchange(&announced, event->pid) != event->pid)
		announce(event->pid, event->tid);
	put(event);
	errno = saved_errno;
}
