// SPDX-License-Identifier: BSD-2-Clause
/*
 * This runs wherever libc does: in a signal handler, a dying thread, a forked child, or with an
 * allocator's lock held. A release is marked before the call, since afterwards the address may
 * be someone else's; a call that then fails has cost a registration and nothing more.
 */
#include <errno.h>
#include <limits.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "libc.h"

/* The same on every CPU; glibc 2.28 lacks the name. */
#define CLONE3 435

#define SMALLEST_HUGE_PAGE (2UL << 20)
#define LARGEST_HUGE_PAGE (1UL << 30)
#define NVIDIA_MAJOR 195
#define DRM_MAJOR 226
#define MAX_VECTORS 1024
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static void release(struct mm_range pages, enum mm_timing timing)
{
	mm_table_release(pages, MM_BY_MEMHOOKS, timing);
}

static void release_unknown(const char *why)
{
	mm_count(&mm_stats->blind_releases);
	mm_table_flush(MM_BY_MEMHOOKS, why);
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
	if (advice == MADV_DONTFORK)
		mm_dontfork_note(pages);
	if (keeps_pages(advice) || mm_tools_thread_is_gone(pages))
		return;
	/* MADV_REMOVE takes the pages from every mapping of the same memory, wherever it is. */
	if (advice == MADV_REMOVE)
		mm_table_flush_shared(MM_BY_MEMHOOKS);
	release(pages, MM_WILL_DISCARD);
}

/* process_vm_readv() reads the list, so that a bad pointer is an error and not a crash. */
static __attribute__((noinline)) void advise_list(long list, size_t count, int advice)
{
	for (size_t i = 0; !keeps_pages(advice) && count <= MAX_VECTORS && i < count; i++) {
		struct iovec range = { 0 }, into = { &range, sizeof(range) };
		struct iovec from = { (struct iovec *)list + i, sizeof(range) };
		long ret = mm_syscall(SYS_process_vm_readv, mm_syscall(SYS_getpid), &into, 1, &from,
				      1);

		if (ret != sizeof(range)) {
			if (ret != -EFAULT)
				release_unknown("the ranges of a process_madvise() cannot be read");
			return;
		}
		advise(mm_pages((uintptr_t)range.iov_base, range.iov_len), advice);
	}
}

/* Makes the call, for a handler that needs its result. Returns whether it succeeded. */
static bool make(struct mm_call *call)
{
	const long *a = call->args;

	call->number = mm_syscall6(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
	return !mm_failed(call->number);
}

/* Tells listeners of private memory that has become writable by another call than mmap(). */
static void tell_of_growth(struct mm_range pages)
{
	if (mm_table.listeners && !mm_range_empty(pages))
		mm_table_mapped(&(struct mm_new_mapping){ pages, PROT_WRITE, PRIVATE, -1 });
}

static uintptr_t current_break(void)
{
	return mm_pages(0, (size_t)mm_syscall(SYS_brk, 0)).end;
}

static bool move_break(struct mm_call *call)
{
	uintptr_t to = mm_pages(0, (size_t)call->args[0]).end, from;

	if (!to)
		return false;
	from = current_break();
	release((struct mm_range){ to, from }, MM_WILL_UNMAP);
	if (to <= from || !mm_table.listeners)
		return false;
	make(call);
	tell_of_growth((struct mm_range){ from, mm_pages(0, (size_t)call->number).end });
	return true;
}

static bool protect(struct mm_call *call)
{
	struct mm_range pages = pages_at(call->args[0], call->args[1]);
	long protection = call->args[2];
	bool grows =
		(protection & PROT_WRITE) && (mm_table.listeners & MM_SOURCE(MM_BY_USERFAULTFD));
	bool may_be_code = (protection & PROT_EXEC) && mm_code_may_be_file(pages);

	/* Any change of the flags takes the write bit from the page table entries. */
	if (mm_mprotect_releases && (protection & PROT_GROWSDOWN))
		release_unknown("mprotect() has changed the whole stack");
	else if (mm_mprotect_releases)
		release(pages, MM_REPORTED);
	if (!grows && !may_be_code)
		return false;
	if (make(call) && grows)
		tell_of_growth(pages);
	/* A call that fails may have changed its first mappings. */
	if (may_be_code)
		mm_code_protected(pages);
	return true;
}

/* What the VMA cache is told of a new mapping that is not private and anonymous. */
static __attribute__((noinline)) void note_other(struct mm_new_mapping *made)
{
	struct mm_mapping mapping = { made->range, made->offset };
	long start = (long)made->range.start, len = (long)mm_range_len(made->range);
	struct stat st = { 0 };

	mapping.shared = (made->flags & MAP_TYPE) != MAP_PRIVATE;
	if (made->flags & MAP_ANONYMOUS)
		mapping.own = made->range;
	if (made->flags & MAP_HUGETLB) {
		mapping.range = covered_by_new(start, len);
		made->huge_file = made->fd >= 0;
	} else if (made->flags & MAP_ANONYMOUS) {
		/* MAP_DROPPABLE is neither private nor shared. */
		mapping.kind = (made->flags & MAP_TYPE) == MAP_SHARED ? MM_SHARED : 0;
	} else if (!mm_syscall(SYS_fstat, made->fd, &st)) {
		mapping.kind = MM_FILE | (made->protection & PROT_EXEC ? MM_EXECUTABLE : 0);
		if (major(st.st_rdev) == NVIDIA_MAJOR || major(st.st_rdev) == DRM_MAJOR)
			mm_gpu_version++;
		mapping.inode = st.st_ino;
		mapping.device_major = major(st.st_dev);
		mapping.device_minor = minor(st.st_dev);
		/* On hugetlbfs the block size is that of a page, to which the length rounds up. */
		made->huge_file =
			!mapping.device_major && st.st_blksize >= (long)SMALLEST_HUGE_PAGE &&
			!(start % st.st_blksize) && !(st.st_blksize & (st.st_blksize - 1));
		if (made->huge_file)
			mapping.range = mm_range_round((uintptr_t)start, (size_t)len,
						       (size_t)st.st_blksize);
	}
	mm_vma_cache_note(&mapping);
}

static bool map(struct mm_call *call)
{
	const long *a = call->args;
	struct mm_new_mapping made = { .protection = (int)a[2], .flags = (int)a[3] };
	bool private = (made.flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB)) == PRIVATE;

	if (made.flags & MAP_FIXED)
		release(private ? pages_at(a[0], a[1]) : covered_by_new(a[0], a[1]), MM_WILL_UNMAP);
	if (!make(call))
		return true;
	made.range = pages_at(call->number, a[1]);
	made.fd = made.flags & MAP_ANONYMOUS ? -1 : (int)a[4];
	made.offset = (uint64_t)a[5];
	if (private)
		mm_vma_cache_note(&(struct mm_mapping){ made.range, .kind = MM_PRIVATE });
	else
		note_other(&made);
	if (mm_table.listeners)
		mm_table_mapped(&made);
	return true;
}

/*
 * mremap() fails with EFAULT across a split, which verbs' fork safety or userfaultfd may have made.
 * Only a caller that allows a move has given up its registrations.
 */
static __attribute__((noinline)) void retry_remap(struct mm_call *call, struct mm_range old)
{
	bool merged = (call->args[3] & MREMAP_MAYMOVE) && mm_dontfork_undo(old);

	mm_table.moves++;
	release(old, MM_WILL_MOVE);
	if (mm_table_let_go(old) || merged) {
		call->number = SYS_mremap;
		make(call);
	}
	mm_table.moves--;
}

static bool remap(struct mm_call *call)
{
	long from = call->args[0], new_len = call->args[2], flags = call->args[3];
	struct mm_range old = pages_at(from, call->args[1]), kept = pages_at(from, new_len);
	struct mm_mapping made = { 0 };

	if (!(flags & ~MREMAP_MAYMOVE) && kept.end <= old.end) {
		release((struct mm_range){ kept.end, old.end }, MM_WILL_UNMAP);
		return false;
	}
	/* Before the call, after which the old address may be another thread's. */
	if (!mm_vma_cache_overlaps(pages_at(from, call->args[1] ?: 1)))
		made.kind = MM_PRIVATE;
	release(old, MM_WILL_MOVE);
	if (flags & MREMAP_FIXED)
		release(covered_by_new(call->args[4], new_len), MM_WILL_UNMAP);
	if (!make(call) && call->number == -EFAULT)
		retry_remap(call, old);
	if (mm_failed(call->number))
		return true;
	made.range = pages_at(call->number, new_len);
	mm_vma_cache_note(&made);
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
	if (make(call))
		mm_vma_cache_note(&(struct mm_mapping){ covered_by_new(call->number, len) });
	return true;
}

void mm_calls_handle_ucx(int type, struct mm_ucm_event *event, void *arg)
{
	struct mm_range pages = mm_pages((uintptr_t)event->address, event->size);

	if ((long)event->address == MM_PROBE)
		mm_probe_heard_by_ucx();
	else if (type == MM_UCM_VM_UNMAPPED)
		release(pages, MM_WILL_DISCARD);
	/* UCX tells of all its mappings, files too, but only its brk() passes the hook on
	 * syscall(). */
	else if (mm_generation() && (mm_table.listeners & MM_SOURCE(MM_BY_USERFAULTFD)) &&
		 pages.end == current_break())
		tell_of_growth(
			(struct mm_range){ mm_pages(0, (size_t)event->address).end, pages.end });
}

/* The code is scanned before it can run. A scan that is deferred must find it mapped already. */
static __attribute__((noinline)) bool map_code(struct mm_call *call)
{
	const long *a = call->args;

	if (mm_generation())
		map(call);
	else
		make(call);
	if (!mm_failed(call->number)) {
		mm_objects_version++;
		mm_code_mapped((int)a[4], pages_at(a[5], a[1]));
	}
	return true;
}

bool mm_calls_handle(struct mm_call *call)
{
	const long *a = call->args;
	/* The kernel ignores the upper halves of the number and of each int. */
	int number = (int)call->number;

	if (mm_probe_is(call))
		return mm_probe_answer(call);
	/* What decides the kind of process counts in a forked child too, before its generation. */
	if (mm_is_io_uring(number) && !(mm_process_unseen_calls() & MM_CALLS_OTHER) &&
	    mm_io_uring_is_allowed())
		mm_process_bypasses(MM_CALLS_OTHER, "io_uring", "can discard memory");
	if (number == SYS_mmap && (a[2] & PROT_EXEC) && !(a[3] & MAP_ANONYMOUS))
		return map_code(call);
	if (!mm_generation()) {
		if ((number == SYS_mprotect || number == SYS_pkey_mprotect) && (a[2] & PROT_EXEC))
			mm_process_defer_scan();
		return false;
	}
	switch (number) {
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
		return move_break(call);
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return protect(call);
	case SYS_mmap:
		return map(call);
	case SYS_mremap:
		return remap(call);
	case SYS_shmat:
		return attach(call);
	case SYS_shmdt:
		/* It names no length. Only FI_MEMMON_FILES=on has segments watched. */
		if (mm_settings()->files == MM_FILES_ALL)
			mm_table_flush_shared(MM_BY_MEMHOOKS);
		return false;
#ifdef SYS_fork
	case SYS_fork:
#endif
	case SYS_clone:
	case CLONE3:
		/* By syscall(), which runs no fork handler, and starts no thread that could return.
		 */
		mm_vma_cache_discard();
		mm_table_flush(MM_BY_FORK, "the process has forked");
		return false;
	case SYS_userfaultfd:
		mm_table.userfaultfds_made += make(call);
		return true;
	case SYS_remap_file_pages:
		release(pages_at(a[0], a[1]), MM_WILL_UNMAP);
		return false;
	default:
		return false;
	}
}
