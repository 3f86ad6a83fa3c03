// SPDX-License-Identifier: BSD-2-Clause
/*
 * This runs wherever libc does: in a signal handler, a dying thread, a forked child, or with an
 * allocator's lock held. A release is marked before the call, since afterwards the address may
 * be someone else's; a call that then fails has cost a registration and nothing more.
 */
#include "calls.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "base/base.h"
#include "core/core.h"
#include "probe.h"
#include "source/userfaultfd/uffd.h"
#include "vma/sketch.h"

#define SMALLEST_HUGE_PAGE (2UL << 20)
#define LARGEST_HUGE_PAGE (1UL << 30)
#define MAX_VECTORS 1024

static void release(struct mm_range pages, enum mm_timing timing)
{
	mm_table_release(pages, MM_BY_MEMHOOKS, timing);
}

static struct mm_range pages_at(long addr, long len)
{
	return mm_pages((uintptr_t)addr, (size_t)len);
}

/* A new mapping may be of huge pages, to which its length rounds up, if its address allows. */
static struct mm_range covered_by_new(long addr, long len)
{
	size_t unit = mm_min((size_t)addr & -(size_t)addr, LARGEST_HUGE_PAGE);

	return mm_range_round((uintptr_t)addr, (size_t)len,
			      unit >= SMALLEST_HUGE_PAGE ? unit : mm_page_size);
}

/* Advice that is not listed may be newer than this code, and counts as discarding. */
static bool keeps_pages(int advice)
{
	enum {
		COLD = 20,
		PAGEOUT,
		POPULATE_READ,
		POPULATE_WRITE,
		COLLAPSE = 25,
		GUARD_REMOVE = 103
	};

	switch (advice) {
	case MADV_NORMAL ... MADV_WILLNEED:
	case MADV_DONTFORK ... MADV_KEEPONFORK:
	case COLD ... POPULATE_WRITE:
	case COLLAPSE:
	case GUARD_REMOVE:
		return true;
	default:
		return false;
	}
}

static void advise(struct mm_range pages, int advice)
{
	if (keeps_pages(advice) || mm_tools_thread_is_gone(pages))
		return;
	/* This takes the pages from every mapping of the same memory, wherever it is. */
	if (advice == MADV_REMOVE)
		mm_table_release_shared();
	release(pages, MM_WILL_DISCARD);
}

/* The kernel reads the list for us, so that a bad pointer is its error and not our crash. */
static __attribute__((noinline)) void advise_list(long list, size_t count, int advice)
{
	for (size_t i = 0; !keeps_pages(advice) && count <= MAX_VECTORS && i < count; i++) {
		struct iovec range = { 0 }, into = { &range, sizeof(range) };
		struct iovec from = { (struct iovec *)list + i, sizeof(range) };
		long ret = mm_syscall(SYS_process_vm_readv, mm_syscall(SYS_getpid), &into, 1, &from,
				      1);

		if (ret != sizeof(range)) {
			if (ret != -EFAULT)
				mm_table_release_all(MM_BY_MEMHOOKS);
			return;
		}
		advise(mm_pages((uintptr_t)range.iov_base, range.iov_len), advice);
	}
}

static void move_break(uintptr_t to)
{
	struct mm_range gone = { mm_pages(0, to).end, 0 };

	if (!to)
		return;
	gone.end = mm_pages(0, (size_t)mm_syscall(SYS_brk, 0)).end;
	release(gone, MM_WILL_UNMAP);
}

/* Makes a call that may map something else than private memory, and notes where it did. */
static bool map_and_note(struct mm_call *call, long len)
{
	const long *a = call->args;

	call->number = mm_syscall6(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
	if (!mm_failed(call->number))
		mm_sketch_note(pages_at(call->number, len));
	return true;
}

static bool map(struct mm_call *call)
{
	long addr = call->args[0], len = call->args[1], flags = call->args[3];
	bool plain =
		(flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB)) == (MAP_PRIVATE | MAP_ANONYMOUS);

	if (flags & MAP_FIXED)
		release(plain ? pages_at(addr, len) : covered_by_new(addr, len), MM_WILL_UNMAP);
	return !plain && map_and_note(call, len);
}

static bool remap(struct mm_call *call)
{
	long from = call->args[0], new_len = call->args[2], flags = call->args[3];
	struct mm_range old = pages_at(from, call->args[1]), kept = pages_at(from, new_len);

	if (!(flags & ~MREMAP_MAYMOVE) && kept.end <= old.end) {
		release((struct mm_range){ kept.end, old.end }, MM_WILL_UNMAP);
		return false;
	}
	release(old, MM_WILL_MOVE);
	if (flags & MREMAP_FIXED)
		release(covered_by_new(call->args[4], new_len), MM_WILL_UNMAP);
	map_and_note(call, new_len);
	/*
	 * The mapping may be split after all: by verbs' fork safety, a neighbour's new guard or a
	 * stray. Only a caller that allows a move has given up its registrations.
	 */
	if (call->number == -EFAULT && mm_generation() &&
	    (((flags & MREMAP_MAYMOVE) && mm_table_unhide(old)) || mm_uffd_present())) {
		call->number = SYS_mremap;
		mm_table_begin_move(old);
		map_and_note(call, new_len);
		mm_table_end_move();
	}
	return true;
}

static __attribute__((noinline)) bool attach(struct mm_call *call)
{
	long addr = call->args[1], flags = call->args[2], len = LONG_MAX;
	struct shmid_ds segment = { 0 };
	long ret = mm_syscall(SYS_shmctl, call->args[0], IPC_STAT, &segment);

	if (ret == -EINVAL || ret == -EIDRM)
		return false;
	if (!ret)
		len = (long)segment.shm_segsz;
	if (flags & SHM_RND)
		addr &= -(long)mm_page_size;
	if (addr && (flags & SHM_REMAP))
		release(covered_by_new(addr, len), MM_WILL_UNMAP);
	return map_and_note(call, len);
}

bool mm_calls_handle(struct mm_call *call)
{
	const long *a = call->args;

	if (mm_probe_is(call))
		return mm_probe_answer(call);
	/* The kernel ignores the upper halves of the number and of each int. */
	switch ((int)call->number) {
	case SYS_munmap:
		release(pages_at(a[0], a[1]), MM_WILL_UNMAP);
		return false;
	case SYS_madvise:
		advise(pages_at(a[0], a[1]), (int)a[2]);
		return false;
	case SYS_process_madvise:
		advise_list(a[1], (unsigned int)a[2], (int)a[3]);
		return false;
	case SYS_brk:
		move_break((uintptr_t)a[0]);
		return false;
	case SYS_mmap:
		return map(call);
	case SYS_mremap:
		return remap(call);
	case SYS_shmat:
		return attach(call);
	case SYS_shmdt:
		mm_table_detach((uintptr_t)a[0]);
		return false;
	case SYS_remap_file_pages:
		release(pages_at(a[0], a[1]), MM_WILL_UNMAP);
		return false;
	default:
		return false;
	}
}
