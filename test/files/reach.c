// SPDX-License-Identifier: BSD-2-Clause
/* Memory without a file's name that another process can reach, and so discard. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "scratch.h"

#define SET_VMA 0x53564d41

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .no_query = true },
	{ "auto", .bypassing = true },
	{ "auto", .bypassing = true, .no_query = true },
};

static void begin(const struct variant *variant)
{
	need_hooks();
	if (variant->bypassing || SANITIZED)
		need_userfaultfd_on_shared();
	client_open_as(variant);
}

static char *map_shared(void)
{
	return memset(mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, LEN);
}

static pid_t clone_by_number(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

/* The child discards a page once it is continued. */
static pid_t start_discarder(pid_t (*start)(void), char *p)
{
	pid_t child = start();

	if (!child)
		_exit(kill(getpid(), SIGSTOP) || madvise(p + PAGE, PAGE, MADV_REMOVE));
	cr_assert(eq(int, waitpid(child, NULL, WUNTRACED), child));
	return child;
}

static void check_discard_by(pid_t child, char *p)
{
	struct memmon_watch *watch = client_watch(p, LEN);

	cr_assert(zero(int, kill(child, SIGCONT)));
	cr_assert(zero(int, wait_for(child)));
	cr_assert(zero(u8, (uint8_t)p[PAGE]));
	cr_assert(not(memmon_valid(watch)));
	client_watch(p, LEN);
}

VARIANTS(reach, by_a_child, setups)
ParameterizedTest(struct variant *variant, reach, by_a_child)
{
	char *p;

	begin(variant);
	p = map_shared();
	client_watch(p, LEN);
	check_discard_by(start_discarder(fork, p), p);
}

Test(reach, by_a_child_without_fork_handlers)
{
	struct memmon_watch *before;
	pid_t child;
	char *p;

	need_no_sanitizer();
	begin(&setups[0]);
	p = map_shared();
	before = client_watch(p, LEN);
	child = start_discarder(clone_by_number, p);
	check_discard_by(child, p);
	cr_assert(not(memmon_valid(before)));
}

VARIANTS(reach, by_a_child_that_is_older_than_memmon, setups)
ParameterizedTest(struct variant *variant, reach, by_a_child_that_is_older_than_memmon)
{
	char *p = map_shared();
	pid_t child = start_discarder(fork, p);

	begin(variant);
	check_discard_by(child, p);
}

Test(reach, by_the_parent)
{
	pid_t child;
	char *p;

	need_no_sanitizer();
	begin(&setups[0]);
	p = map_shared();
	child = fork();
	if (!child) {
		struct memmon_watch *watch = client_watch(memset(p, 1, LEN), LEN);

		_exit(kill(getpid(), SIGSTOP) || p[0] || memmon_valid(watch));
	}
	cr_assert(eq(int, waitpid(child, NULL, WUNTRACED), child));
	cr_assert(zero(int, madvise(p, PAGE, MADV_REMOVE) | kill(child, SIGCONT)));
	cr_assert(zero(int, wait_for(child)));
}

/* As CUDA's pinned host memory: while no other process can have it, a hit makes no system call. */
VARIANTS(reach, by_nobody, setups)
ParameterizedTest(struct variant *variant, reach, by_nobody)
{
	need_no_sanitizer();
	begin(variant);
	client_watch(map_shared(), LEN);
	cr_assert(eq(u64, memmon_private_stats()->file_watches, variant->bypassing));
}

Test(reach, by_an_inline_call_through_another_mapping)
{
	char *p = map_shared(), *view = mremap(p, 0, LEN, MREMAP_MAYMOVE);
	struct memmon_watch *watch;

	begin(&setups[2]);
	watch = client_watch(p, LEN);
	cr_assert(zero(long, syscall_inline(SYS_madvise, view, LEN, MADV_REMOVE)));
	cr_assert(not(memmon_valid(watch)));
}

static void nothing(const void *unused)
{
}

VARIANTS(reach, huge_pages_are_declined_after_a_fork, setups)
ParameterizedTest(struct variant *variant, reach, huge_pages_are_declined_after_a_fork)
{
	const int flags = MAP_ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE;
	char *shared, *private;

	need_no_sanitizer();
	begin(variant);
	shared = mmap(NULL, 2 << 20, RW, MAP_SHARED | flags, -1, 0);
	if (shared == MAP_FAILED)
		cr_skip("no hugetlb here");
	if (!variant->bypassing)
		cr_assert(eq(u32, decline_reason(shared, PAGE), MM_ACCEPTED));
	private = mmap(NULL, 2 << 20, RW, MAP_PRIVATE | flags, -1, 0);
	cr_assert(zero(int, cases_fork(nothing, NULL)));
	cr_assert(eq(u32, decline_reason(shared, PAGE), MM_NO_HANDLE));
	cr_assert(eq(u32, decline_reason(private, PAGE), MM_ACCEPTED));
}

VARIANTS(reach, a_segment_is_declined, setups)
ParameterizedTest(struct variant *variant, reach, a_segment_is_declined)
{
	int id = shmget(IPC_PRIVATE, LEN, 0600);
	char *p;

	begin(variant);
	p = shmat(id, NULL, 0);
	cr_assert(zero(int, shmctl(id, IPC_RMID, NULL)));
	cr_assert(eq(u32, decline_reason(memset(p, 1, LEN), LEN), MM_SYSTEM_V));
}

/* A name hides in /proc/self/maps which file it is. Kernels without names test the rest. */
VARIANTS(reach, a_mapping_that_was_given_a_name, setups)
ParameterizedTest(struct variant *variant, reach, a_mapping_that_was_given_a_name)
{
	struct scratch file = scratch_create(NULL);
	char *buffers[] = { scratch_map(&file, LEN, MAP_SHARED), map_shared() };
	struct memmon_watch *watch;

	need_no_sanitizer();
	for (size_t i = 0; i < MM_COUNT(buffers); i++)
		prctl(SET_VMA, 0, buffers[i], LEN, "buffer");
	begin(variant);
	watch = client_watch(buffers[0], LEN);
	cr_assert(change_file(file.fd, PUNCH));
	cr_assert(not(memmon_valid(watch)));
	check_discard_by(start_discarder(fork, buffers[1]), buffers[1]);
}

/* A card with paging on demand pins nothing, so the file stays sparse. */
VARIANTS(reach, a_sparse_file_stays_sparse, setups)
ParameterizedTest(struct variant *variant, reach, a_sparse_file_stays_sparse)
{
	struct scratch file = scratch_create(NULL);
	char *p = mmap(NULL, LARGE, RW, MAP_SHARED, file.fd, 0);
	struct stat before, after;

	need_no_sanitizer();
	begin(variant);
	p[0] = 1;
	cr_assert(zero(int, fstat(file.fd, &before)));
	cr_assert(eq(u32, decline_reason(p, LARGE), MM_TRY_AGAIN));
	cr_assert(eq(u32, decline_reason(p, PAGE), MM_ACCEPTED));
	cr_assert(zero(int, fstat(file.fd, &after)));
	cr_assert(eq(long, after.st_blocks, before.st_blocks));
	client_watch(memset(p, 1, LARGE), LARGE);
}

/* It is from before memmon's start, and so gets an alias. */
static char *older_shared_memory(size_t len)
{
	char *p = mmap(NULL, len, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	need_hooks();
	need_no_sanitizer();
	cr_assert(ne(ptr, p, MAP_FAILED));
	return memset(p, 1, len);
}

Test(reach, an_alias_gives_way_to_a_fixed_mapping)
{
	char *p = older_shared_memory(LEN), *alias = NULL, line[512];
	struct memmon_watch *watch;
	FILE *maps;

	client_open("auto");
	watch = client_watch(p, LEN);
	maps = fopen("/proc/self/maps", "re");
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, " ---s "))
			alias = (char *)strtoul(line, NULL, 16);
	fclose(maps);
	cr_assert(ne(ptr, alias, NULL));
	cr_assert(eq(ptr, mmap(alias, LEN, RW, PRIVATE | MAP_FIXED, -1, 0), alias));
	cr_assert(zero(int, memmon_valid(watch)));
	cr_assert(zero(int, memmon_unwatch(watch)));
	cr_assert(zero(int, msync(alias, LEN, 0)));
}

Test(reach, aliases_take_little_of_a_limited_address_space)
{
	const size_t len = 64UL << 20, limit = 1UL << 30;
	char *p = older_shared_memory(len);

	client_open("auto");
	cr_assert(zero(int, setrlimit(RLIMIT_AS, &(struct rlimit){ limit, limit })));
	cr_assert(eq(int, client_refusal(p, len), ENOTSUP));
	cr_assert(zero(int, client_refusal(p, LEN)));
}

Test(reach, no_alias_is_made_beside_the_programs_userfaultfd)
{
	char *p = older_shared_memory(LEN);
	int fd;

	need_userfaultfd();
	client_open("auto");
	cr_assert(zero(int, client_refusal(p, LEN)));
	fd = open_userfaultfd();
	cr_assert(eq(int, client_refusal(p, LEN), ENOTSUP));
	close(fd);
	cr_assert(zero(int, client_refusal(p, LEN)));
}
