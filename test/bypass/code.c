// SPDX-License-Identifier: BSD-2-Clause
/* Code that the program maps by itself, and files whose inode numbers differ from the maps'. */
#include <sys/personality.h>

#include "kinds.h"

#define CODE (PROT_READ | PROT_EXEC)

typedef long function(void *addr, size_t len, int advice);

/* madvise(), without the marks of a function: no symbol, no section, no unwind entry. */
#ifdef __x86_64__
static const uint8_t discard[] = { 0xb8, SYS_madvise, 0, 0, 0, 0x0f, 0x05, 0xc3 };
static const uint8_t harmless[] = { 0xb8, SYS_getpid, 0, 0, 0, 0x0f, 0x05, 0xc3 };
#else
static const uint32_t discard[] = { 0xd2800008 | SYS_madvise << 5, 0xd4000001, 0xd65f03c0 };
static const uint32_t harmless[] = { 0xd2800008 | SYS_getpid << 5, 0xd4000001, 0xd65f03c0 };
#endif

enum {
	FIRST = 1 << 0, /* before memmon starts */
	SHARED = 1 << 1,
	BY_MPROTECT = 1 << 2,
	WAYS = 1 << 3,
};

/* The code is in the second page of a file that has no name and no descriptor any more. */
static void *map_code(const void *code, size_t way)
{
	int fd = memfd_create("code", 0);
	void *p;

	cr_assert(eq(long, pwrite(fd, code, sizeof(discard), (off_t)PAGE), sizeof(discard)));
	p = mmap(NULL, PAGE, way & BY_MPROTECT ? PROT_READ : CODE,
		 way & SHARED ? MAP_SHARED : MAP_PRIVATE, fd, (off_t)PAGE);
	cr_assert(ne(ptr, p, MAP_FAILED));
	close(fd);
	if (way & BY_MPROTECT)
		cr_assert(zero(int, mprotect(p, PAGE, CODE)));
	return p;
}

static struct criterion_test_params each_way(void)
{
	for (size_t way = 0; way < WAYS; way++) {
		char label[64];

		snprintf(label, sizeof(label), "%s-%s-%s", way & FIRST ? "first" : "later",
			 way & SHARED ? "shared" : "private",
			 way & BY_MPROTECT ? "mprotect" : "mmap");
		variant_add(NULL, way, label);
	}
	return variants_added();
}

static void check_discard_is_seen(function *run, char *p, struct memmon_watch *watch)
{
	cr_assert(zero(long, run(p, LEN, MADV_DONTNEED)));
	cr_assert(not(memmon_valid(watch)));
}

ParameterizedTestParameters(mapped, bare_code_that_discards)
{
	return each_way();
}

ParameterizedTest(struct variant *variant, mapped, bare_code_that_discards)
{
	function *run = variant->row & FIRST ? map_code(discard, variant->row) : NULL;
	struct memmon_watch *watch;
	char *p = fresh(LEN);

	need_plain_program();
	client_open("auto");
	watch = client_watch(p, LEN);
	if (!run)
		run = map_code(discard, variant->row);
	check_discard_is_seen(run, p, watch);
	check_discard_is_seen(run, p, client_watch(p, LEN));
	check_bypassing("memfd:code", "inline madvise");
}

ParameterizedTestParameters(mapped, bare_code_that_is_harmless)
{
	return each_way();
}

ParameterizedTest(struct variant *variant, mapped, bare_code_that_is_harmless)
{
	if (variant->row & FIRST)
		map_code(harmless, variant->row);
	open_plain();
	if (!(variant->row & FIRST))
		map_code(harmless, variant->row);
	client_check_monitor();
	cr_assert(eq(u32, kind(), MM_PLAIN));
}

#define SPARSE (64UL << 20)

ParameterizedTestParameters(mapped, large_sparse_code)
{
	return each_way();
}

ParameterizedTest(struct variant *variant, mapped, large_sparse_code)
{
	int fd = memfd_create("code", 0);
	struct stat before, after;
	char *p, *code;

	need_plain_program();
	cr_assert(zero(int, ftruncate(fd, SPARSE)));
	cr_assert(eq(long, pwrite(fd, discard, sizeof(discard), SPARSE / 2), sizeof(discard)));
	cr_assert(zero(int, fstat(fd, &before)));
	if (!(variant->row & FIRST))
		open_plain();
	code = mmap(NULL, SPARSE, variant->row & BY_MPROTECT ? PROT_READ : CODE,
		    variant->row & SHARED ? MAP_SHARED : MAP_PRIVATE, fd, 0);
	if (variant->row & BY_MPROTECT)
		cr_assert(zero(int, mprotect(code, SPARSE, CODE)));
	if (variant->row & FIRST)
		client_open("auto");
	await_scan();
	p = fresh(LEN);
	check_discard_is_seen((function *)(code + SPARSE / 2), p, client_watch(p, LEN));
	check_bypassing("memfd:code", "inline madvise");
	cr_assert(zero(int, fstat(fd, &after)));
	cr_assert(eq(long, after.st_blocks, before.st_blocks));
}

static void map_library(const char *path)
{
	int fd = open(path, O_RDONLY);

	cr_assert(ne(ptr, mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), CODE, MAP_PRIVATE, fd, 0),
		     MAP_FAILED));
	close(fd);
}

Test(mapped, elf_file_is_scanned_as_the_loaders)
{
	struct memmon_watch *watch;

	open_plain();
	watch = client_watch(fresh(LEN), LEN);
	map_library(LIBRARY("harmless"));
	cr_assert(memmon_valid(watch));
	map_library(LIBRARY("discarder"));
	cr_assert(not(memmon_valid(watch)));
	check_bypassing("libdiscarder.so", "inline madvise");
}

Test(mapped, data_beside_code_is_no_library)
{
	int fd = memfd_create("image", 0);
	struct memmon_watch *watch;
	char *p;

	cr_assert(zero(int, ftruncate(fd, (off_t)(2 * LEN))));
	p = mmap(NULL, 2 * LEN, RW, MAP_PRIVATE, fd, 0);
	cr_assert(zero(int, mprotect(p, LEN, CODE)));
	memset(p + LEN, 1, LEN);
	open_plain();
	/* Declining it is as right as seeing the truncation. */
	watch = client_refusal(p + LEN, LEN) ? NULL : client_watch(p + LEN, LEN);
	cr_assert(zero(int, ftruncate(fd, (off_t)LEN)));
	cr_assert(not(watch && memmon_valid(watch)));
}

Test(mapped, nothing_of_memmons_under_read_implies_exec)
{
	personality(READ_IMPLIES_EXEC);
	open_plain();
	client_check_monitor();
}

static void map_in_child(const void *unused)
{
	map_code(discard, 0);
	check_bypassing("memfd:code", "inline madvise");
}

Test(mapped, in_a_child_before_its_first_watch)
{
	open_plain();
	cr_assert(zero(int, cases_fork(map_in_child, NULL)));
}

Test(mapped, code_that_cannot_be_read)
{
	open_plain();
	forbid_pread();
	map_code(harmless, 0);
	check_bypassing("memfd:code", "cannot be read");
}

static _Atomic bool compiling = true;

static void *compile(void *page)
{
	while (compiling) {
		cr_assert(zero(int, mprotect(page, PAGE, RW)));
		cr_assert(zero(int, mprotect(page, PAGE, CODE)));
	}
	return NULL;
}

Test(mapped, a_busy_compiler_costs_no_watch)
{
	struct memmon_watch *watch;
	pthread_t thread;

	cr_assert(zero(int, pthread_create(&thread, NULL, compile, fresh(PAGE))));
	need_plain_program();
	client_open("auto");
	await_scan();
	watch = client_watch(fresh(LEN), LEN);
	usleep(100000);
	cr_assert(memmon_valid(watch));
	compiling = false;
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

static void check_compiling_costs_no_watch(int flags, int fd)
{
	struct memmon_watch *watch;
	void *page;

	open_plain();
	watch = client_watch(fresh(LEN), LEN);
	page = mmap(NULL, PAGE, RW, MAP_SHARED | flags, fd, 0);
	memcpy(page, harmless, sizeof(harmless));
	cr_assert(zero(int, mprotect(page, PAGE, CODE)));
	cr_assert(memmon_valid(watch));
	cr_assert(eq(u32, kind(), MM_PLAIN));
}

Test(mapped, nor_one_in_shared_anonymous_memory)
{
	check_compiling_costs_no_watch(MAP_ANONYMOUS, -1);
}

Test(mapped, nor_one_in_a_memfd)
{
	int fd = memfd_create("code", 0);

	cr_assert(zero(int, ftruncate(fd, (off_t)PAGE)));
	check_compiling_costs_no_watch(0, fd);
}

/* As in `apptainer --writable-tmpfs`: the layers are on two file systems. */
Test(overlay, libc_is_not_taken_for_replaced)
{
	need_plain_program();
	mount_own_tmpfs("/dev/shm");
	cr_assert(zero(int, chdir("/dev/shm")));
	cr_assert(zero(int, mkdir("upper", 0700) || mkdir("work", 0700) || mkdir("root", 0700)));
	if (mount("none", "root", "overlay", 0,
		  "lowerdir=/usr,upperdir=upper,workdir=work,xino=on") ||
	    mount("root", "/usr", "none", MS_BIND, NULL))
		cr_skip("no overlay here");
	/* With libc from there. Its TAP is not this run's. */
	cr_assert(ne(ptr, freopen("/dev/null", "w", stdout), NULL));
	execl("/proc/self/exe", "code", "mapped/elf_file_is_scanned_as_the_loaders", NULL);
	cr_fatal("execl: %s", strerror(errno));
}
