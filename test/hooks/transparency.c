// SPDX-License-Identifier: BSD-2-Clause
/* Results and errno are those of an unhooked process, for valid and for invalid calls. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "client.h"
#include "source/libc/libc.h"

#define MAX_RESULTS 64
#define UNTOUCHED 4242

enum { UNHOOKED, HOOKED };

static struct transcript {
	size_t count;
	struct result {
		long value;
		int error, line;
	} results[MAX_RESULTS];
} * transcripts;

static char *area;
static int segment, file;

static void note(struct transcript *t, long value, int line)
{
	if (t->count == MAX_RESULTS)
		abort();
	t->results[t->count].value = value;
	t->results[t->count].error = errno;
	t->results[t->count++].line = line;
}

#define TRY(call) (errno = UNTOUCHED, note(t, (long)(call), __LINE__))

static void make_calls(struct transcript *t)
{
	char *p = area, *q = area + 4 * LEN, *top = (char *)-PAGE;
	struct iovec range = { p, PAGE };

	TRY(munmap(p + 1, PAGE));
	TRY(munmap(p, 0));
	TRY(munmap(top, 4 * PAGE));
	TRY(munmap(p + PAGE, 1));
	TRY(mmap(p + PAGE, PAGE, RW, PRIVATE | MAP_FIXED, -1, 0));
	TRY(mmap(p + 1, PAGE, RW, PRIVATE | MAP_FIXED, -1, 0));
	TRY(mmap(p, 0, RW, PRIVATE | MAP_FIXED, -1, 0));
	TRY(mmap(p, PAGE, RW, MAP_SHARED | MAP_FIXED, -1, 0));
	TRY(mmap(p, PAGE, RW, MAP_SHARED | MAP_FIXED, file, 1));
	TRY(mmap(q, LEN, RW, MAP_SHARED | MAP_FIXED, file, 0));
	TRY(mmap(NULL, SIZE_MAX, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	TRY(remap_file_pages(q, PAGE, 0, 1, 0));
	TRY(remap_file_pages(p, PAGE, PROT_READ, 0, 0));
	TRY(mremap(p + 1, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
	TRY(mremap(p, PAGE, 0, 0));
	TRY(mremap(p, PAGE, PAGE, MREMAP_FIXED, q));
	TRY(mremap(p + LEN, LEN, 2 * LEN, 0));
	TRY(mremap(p + 2 * LEN, 2 * LEN, 2 * LEN, MREMAP_MAYMOVE | MREMAP_FIXED, q + 2 * LEN));
	TRY(mremap(q + 2 * LEN, 2 * LEN, LEN, 0));
	TRY(madvise(p, LEN, MADV_DONTNEED));
	TRY(madvise(p, LEN, 12345));
	TRY(madvise(p + 1, LEN, MADV_DONTNEED));
	TRY(madvise(p, LEN, MADV_REMOVE));
	TRY(madvise(p, 4 * LEN, MADV_DONTNEED));
	TRY(posix_madvise(p, LEN, 12345));
	TRY(posix_madvise(p, LEN, POSIX_MADV_WILLNEED));
	TRY(syscall(SYS_process_madvise, -1, &range, 1, MADV_DONTNEED, 0));
	TRY(syscall(SYS_process_madvise, -1, top, 1, MADV_DONTNEED, 0));
	TRY(syscall(SYS_process_madvise, -1, NULL, -1L, MADV_DONTNEED, 0));
	TRY(shmat(-1, p, SHM_REMAP));
	TRY(shmat(segment, p + 1, SHM_REMAP));
	TRY(shmat(segment, NULL, SHM_REMAP));
	TRY(shmat(segment, p, SHM_REMAP));
	TRY(shmdt(p + PAGE));
	TRY(shmdt(p));
	TRY(shmdt(p));
	TRY(brk(top));
	TRY(sbrk(INTPTR_MAX));
	TRY((sbrk((intptr_t)LEN), sbrk(-(intptr_t)LEN) == (char *)sbrk(0) + LEN));
	TRY(syscall(SYS_munmap, q, PAGE));
	TRY(syscall(SYS_munmap, q + 1, PAGE));
	TRY(syscall(SYS_mmap, q, PAGE, RW, MAP_SHARED | MAP_FIXED, file, PAGE));
	TRY(q[0]);
	TRY(syscall(SYS_getuid));
	TRY(syscall(100000));
}

static const struct variant sources[] = { { "memhooks" }, { "memhooks,userfaultfd" } };

VARIANTS(transparency, results_are_unchanged, sources)
ParameterizedTest(struct variant *variant, transparency, results_are_unchanged)
{
	pid_t child;

	transcripts = mmap(NULL, 2 * sizeof(*transcripts), RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	area = fresh(8 * LEN);
	file = memfd_create("file", 0);
	cr_assert(zero(int, ftruncate(file, (off_t)LEN)));
	cr_assert(eq(long, pwrite(file, "x", 1, (off_t)PAGE), 1));
	segment = shmget(IPC_PRIVATE, LEN, 0600);
	/* Attached once, it lasts exactly as long as this process. */
	shmat(segment, NULL, 0);
	shmctl(segment, IPC_RMID, NULL);
	child = fork();
	if (!child) {
		make_calls(&transcripts[UNHOOKED]);
		_exit(0);
	}
	cr_assert(zero(int, wait_for(child)));

	client_open_as(variant);
	for (size_t at = PAGE; at < 8 * LEN; at += LEN)
		client_watch(area + at, 2 * PAGE);
	make_calls(&transcripts[HOOKED]);

	cr_assert(gt(sz, transcripts[UNHOOKED].count, 40));
	cr_assert(eq(sz, transcripts[HOOKED].count, transcripts[UNHOOKED].count));
	for (size_t i = 0; i < transcripts[HOOKED].count; i++) {
		const struct result *got = &transcripts[HOOKED].results[i];
		const struct result *wanted = &transcripts[UNHOOKED].results[i];

		cr_assert(eq(long, got->value, wanted->value), "line %d", got->line);
		cr_assert(eq(int, got->error, wanted->error), "line %d", got->line);
	}
}
