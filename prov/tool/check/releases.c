// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define RW (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
#define PAGE ((size_t)getpagesize())
#define LEN (16 * PAGE)
#define LARGE (64UL << 20)
#define HUGE_PAGE (2UL << 20)
#define HUGE_2MB (21 << MAP_HUGE_SHIFT)

/* Newer than some headers. */
enum { DONTNEED_LOCKED = 24, GUARD_INSTALL = 102, GUARD_REMOVE = 103, DONTUNMAP = 4 };
enum { NR_PIDFD_OPEN = 434, NR_PROCESS_MADVISE = 440 };

static int check(bool worked)
{
	return worked ? 0 : -errno;
}

static int optional(bool worked)
{
	return worked ? 0 : -ENOTSUP;
}

char *mm_map_fenced(size_t len)
{
	char *fence = mmap(NULL, len + 2 * PAGE, PROT_NONE, PRIVATE, -1, 0);

	return fence == MAP_FAILED || mprotect(fence + PAGE, len, RW) ? NULL : fence + PAGE;
}

int mm_map_hole(void *addr, size_t len)
{
	/* A hint, not MAP_FIXED, which would be a second release. */
	return mmap(addr, len, RW, PRIVATE, -1, 0) == addr ? 0 : -EADDRINUSE;
}

static long (*_Atomic inline_entry)(long nr, long a, long b, long c);

int mm_inline_load(void)
{
	void *module = inline_entry ? NULL : dlopen(mm_inline_module(), RTLD_NOW);

	if (module)
		inline_entry = (long (*)(long, long, long, long))dlsym(module, "mm_inline_entry");
	return inline_entry ? 0 : -ELIBACC;
}

long mm_inline_syscall(long nr, long a, long b, long c)
{
	return mm_inline_load() ?: inline_entry(nr, a, b, c);
}

static int refill(const struct mm_buffer *b)
{
	return mm_map_hole(b->addr, b->len);
}

static int take(struct mm_buffer *b, void *addr, size_t len)
{
	b->addr = addr;
	b->len = len;
	return check(addr && addr != MAP_FAILED);
}

static int private(struct mm_buffer *b)
{
	return take(b, mm_map_fenced(LEN), LEN);
}

/* The module is loaded first: a watch from before would go stale for that reason alone. */
static int private_bypassing(struct mm_buffer *b)
{
	return mm_inline_load() ?: private(b);
}

static int shared(struct mm_buffer *b)
{
	return take(b, mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), LEN);
}

static int huge(struct mm_buffer *b)
{
	return optional(
		!take(b, mmap(NULL, HUGE_PAGE, RW, PRIVATE | MAP_HUGETLB | HUGE_2MB, -1, 0), LEN));
}

static int file(struct mm_buffer *b, int flags)
{
	b->fd = memfd_create("memmon", MFD_CLOEXEC);
	return check(!ftruncate(b->fd, (off_t)LEN))
		       ?: take(b, mmap(NULL, LEN, RW, flags | MAP_POPULATE, b->fd, 0), LEN);
}

static int shared_file(struct mm_buffer *b)
{
	return file(b, MAP_SHARED);
}

static int private_file(struct mm_buffer *b)
{
	return file(b, MAP_PRIVATE);
}

static void *attach(void *addr, int flags)
{
	int id = shmget(IPC_PRIVATE, LEN, 0600);

	addr = shmat(id, addr, flags);
	shmctl(id, IPC_RMID, NULL);
	return addr;
}

static int segment(struct mm_buffer *b)
{
	return optional(!take(b, attach(NULL, 0), LEN));
}

/* What malloc() needs meanwhile must already be in the heap, or it would land above the buffer. */
static int top_of_heap(struct mm_buffer *b)
{
	void *volatile room;

	mallopt(M_MMAP_THRESHOLD, 4 << 20);
	mallopt(M_TRIM_THRESHOLD, 64 << 20);
	room = malloc(2 << 20);
	free(room);
	sbrk((intptr_t)(-(uintptr_t)sbrk(0) % PAGE));
	return take(b, sbrk((intptr_t)LEN), LEN);
}

static int allocated(struct mm_buffer *b)
{
	return take(b, malloc(LARGE), LEN);
}

static int unmap(struct mm_buffer *b)
{
	return check(!munmap(b->addr, b->len)) ?: refill(b);
}

static int unmap_huge(struct mm_buffer *b)
{
	return check(!munmap(b->addr, HUGE_PAGE)) ?: refill(b);
}

/* The length rounds up to a page. */
static int unmap_one_byte(struct mm_buffer *b)
{
	return check(!munmap(b->addr + 5 * PAGE, 1)) ?: mm_map_hole(b->addr + 5 * PAGE, PAGE);
}

static int map_over(struct mm_buffer *b)
{
	return check(mmap(b->addr, b->len, RW, PRIVATE | MAP_FIXED, -1, 0) == b->addr);
}

static int move(void *from, void *to, int flags)
{
	return check(mremap(from, LEN, LEN, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}

static int move_away(struct mm_buffer *b)
{
	return move(b->addr, mm_map_fenced(LEN), 0) ?: refill(b);
}

static int move_onto(struct mm_buffer *b)
{
	return move(mm_map_fenced(LEN), b->addr, 0);
}

static int move_pages(struct mm_buffer *b)
{
	return optional(!move(b->addr, mm_map_fenced(LEN), DONTUNMAP));
}

static int shrink(struct mm_buffer *b)
{
	return check(mremap(b->addr, LEN, PAGE, 0) == b->addr)
		       ?: mm_map_hole(b->addr + PAGE, LEN - PAGE);
}

static int discard(struct mm_buffer *b)
{
	return check(!madvise(b->addr, b->len, MADV_DONTNEED));
}

static int discard_locked(struct mm_buffer *b)
{
	return optional(!madvise(b->addr, b->len, DONTNEED_LOCKED));
}

static int remove_pages(struct mm_buffer *b)
{
	return check(!madvise(b->addr, b->len, MADV_REMOVE));
}

static int remove_by_posix(struct mm_buffer *b)
{
	return -posix_madvise(b->addr, b->len, MADV_REMOVE);
}

static int remove_by_alias(struct mm_buffer *b)
{
	void *alias = mremap(b->addr, 0, b->len, MREMAP_MAYMOVE);

	return optional(alias != MAP_FAILED) ?: check(!madvise(alias, b->len, MADV_REMOVE));
}

static int guard(struct mm_buffer *b)
{
	return optional(!madvise(b->addr, b->len, GUARD_INSTALL))
		       ?: check(!madvise(b->addr, b->len, GUARD_REMOVE));
}

static int discard_by_pidfd(struct mm_buffer *b)
{
	struct iovec range = { b->addr, b->len };

	return optional(syscall(NR_PROCESS_MADVISE, syscall(NR_PIDFD_OPEN, getpid(), 0), &range, 1,
				MADV_DONTNEED, 0) == (long)b->len);
}

static int lower_break(struct mm_buffer *b)
{
	return optional(sbrk(0) == b->addr + b->len)
		       ?: check(!brk(b->addr) && !brk(b->addr + b->len));
}

static int shrink_heap(struct mm_buffer *b)
{
	return optional(sbrk(0) == b->addr + b->len)
		       ?: check(sbrk(-(intptr_t)b->len) && sbrk((intptr_t)b->len) == b->addr);
}

static int free_large(struct mm_buffer *b)
{
	uintptr_t was = (uintptr_t)b->addr;

	free(b->addr);
	b->addr = malloc(LARGE);
	return optional((uintptr_t)b->addr == was);
}

static int detach(struct mm_buffer *b)
{
	return check(!shmdt(b->addr)) ?: refill(b);
}

static int attach_over(struct mm_buffer *b)
{
	return optional(attach(b->addr, SHM_REMAP) == b->addr);
}

static int rearrange(struct mm_buffer *b)
{
	return optional(!remap_file_pages(b->addr, PAGE, 0, 1, 0));
}

static int unmap_by_number(struct mm_buffer *b)
{
	return check(!syscall(SYS_munmap, b->addr, b->len)) ?: refill(b);
}

static int unmap_inline(struct mm_buffer *b)
{
	return (int)mm_inline_syscall(SYS_munmap, (long)b->addr, (long)b->len, 0) ?: refill(b);
}

static int discard_inline(struct mm_buffer *b)
{
	return (int)mm_inline_syscall(SYS_madvise, (long)b->addr, (long)b->len, MADV_DONTNEED);
}

static int protect_and_back(struct mm_buffer *b)
{
	return check(!mprotect(b->addr, b->len, PROT_READ) && !mprotect(b->addr, b->len, RW));
}

/* For the key -1, libc's pkey_mprotect() may call mprotect() instead. Key 0 is the default. */
static int protect_with_key(struct mm_buffer *b)
{
	return optional(!pkey_mprotect(b->addr, b->len, PROT_READ, 0))
		       ?: check(!pkey_mprotect(b->addr, b->len, RW, 0));
}

static int punch(struct mm_buffer *b)
{
	return check(!fallocate(b->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)LEN));
}

static int truncate_file(struct mm_buffer *b)
{
	return check(!ftruncate(b->fd, 0) && !ftruncate(b->fd, (off_t)LEN));
}

const struct mm_release mm_releases[] = {
	{ "munmap", private, unmap },
	{ "munmap-part", private, unmap_one_byte },
	{ "munmap-shared", shared, unmap },
	{ "munmap-huge", huge, unmap_huge },
	{ "mmap-fixed", private, map_over },
	{ "mremap-away", private, move_away },
	{ "mremap-onto", private, move_onto },
	{ "mremap-shrink", private, shrink },
	{ "mremap-dontunmap", private, move_pages },
	{ "madvise-dontneed", private, discard },
	{ "madvise-dontneed-locked", private, discard_locked },
	{ "madvise-remove", shared, remove_pages },
	{ "madvise-remove-alias", shared, remove_by_alias },
	{ "madvise-guard", private, guard },
	{ "posix_madvise", shared, remove_by_posix },
	{ "process_madvise", private, discard_by_pidfd },
	{ "brk", top_of_heap, lower_break },
	{ "sbrk", top_of_heap, shrink_heap },
	{ "free", allocated, free_large },
	{ "shmdt", segment, detach },
	{ "shmat-remap", private, attach_over },
	{ "remap_file_pages", shared, rearrange },
	{ "syscall-munmap", private, unmap_by_number },
	{ "inline-munmap", private_bypassing, unmap_inline, .bypasses = true },
	{ "inline-madvise", private_bypassing, discard_inline, .bypasses = true },
	{ "file-punch", shared_file, punch },
	{ "file-truncate", private_file, truncate_file },
	{ NULL },
};

const struct mm_release mm_protection_changes[] = {
	{ "mprotect", private, protect_and_back, .protects = true },
	{ "pkey_mprotect", private, protect_with_key, .protects = true },
	{ NULL },
};
