// SPDX-License-Identifier: BSD-2-Clause
/* The userfaultfd source, and what it must not do to the program. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "client.h"
#include "source/userfaultfd/uffd_abi.h"

#define BOTH "memhooks,userfaultfd"
#define HUGE_PAGE (2UL << 20)

static void check_inline(char *p, size_t len)
{
	struct memmon_watch *watch = client_watch(p, len);

	discard_inline(p, len);
	CHECK(!memmon_valid(watch));
}

static void faults_never_wait(const void *sources)
{
	char *p = mm_map_fenced(LEN);
	int zero = open("/dev/zero", O_RDONLY);

	client_open(sources);
	client_watch(p, LEN);
	CHECK(read(zero, p + PAGE, PAGE) == (ssize_t)PAGE);
	discard_inline(p, LEN);
	CHECK(read(zero, p, LEN) == (ssize_t)LEN);
	memset(p, 1, LEN);
}

static void *watch_own_stack(void *unused)
{
	char room[1 << 18];

	memset(room, 1, sizeof(room));
	check_inline((char *)mm_range_round((uintptr_t)room, 1, LEN).end, PAGE);
	return unused;
}

static void stacks_and_shared_memory(const void *sources)
{
	pthread_t thread;

	client_open(sources);
	watch_own_stack(NULL);
	CHECK(!pthread_create(&thread, NULL, watch_own_stack, NULL) && !pthread_join(thread, NULL));
	check_inline(mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0), LEN);
}

static void neighbours_stay_valid(const void *sources)
{
	char *p = fresh(3 * LEN);
	struct memmon_watch *watch;

	client_open(sources);
	watch = client_watch(p + LEN, LEN);
	client_watch(p, LEN);
	replace(p, LEN);
	discard_inline(p + 2 * LEN, LEN);
	CHECK(!madvise(p + LEN, LEN, MADV_WILLNEED) && !madvise(p + LEN, LEN, MADV_DONTFORK));
	CHECK(memmon_valid(watch));
	discard_inline(p + LEN, PAGE);
	CHECK(!memmon_valid(watch));
}

static void grow(const void *p)
{
	CHECK(mremap((void *)p, 4 * LEN, 64 * LEN, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void partly_watched_mapping_can_grow(const void *sources)
{
	char *p = mm_map_fenced(4 * LEN);

	client_open(sources);
	/* It has no page yet, which is when a split could become permanent. */
	client_watch(p + LEN, LEN);
	memset(p, 1, 4 * LEN);
	CHECK(!cases_fork(grow, p));
	client_watch(p + 2 * LEN, PAGE);
	grow(p);
}

static void growth_past_the_hooks_leaves_one_mapping(const void *sources)
{
	char *p = fresh(4 * LEN);
	struct memmon_watch *watch;

	client_open(sources);
	watch = client_watch(p, 2 * LEN);
	CHECK(!mm_syscall(SYS_munmap, p + 2 * LEN, 2 * LEN));
	CHECK(mm_syscall(SYS_mremap, p, 2 * LEN, 4 * LEN, 0) == (long)p);
	CHECK(!memmon_unwatch(watch));
	grow(p);
}

static char *_Atomic neighbour;

static void *watch_neighbour(void *unused)
{
	for (char *p; (p = neighbour);)
		CHECK(!client_refusal(p, PAGE));
	return unused;
}

/* A guard is widened to a huge page, and so reaches past its own buffer. */
static void neighbours_watch_does_not_fail_a_move(const void *sources)
{
	char *block = (char *)mm_range_round((uintptr_t)fresh(4 * HUGE_PAGE), 1, HUGE_PAGE).end;
	char *p = block + HUGE_PAGE - LEN;
	pthread_t thread;

	client_open(sources);
	neighbour = block;
	CHECK(!pthread_create(&thread, NULL, watch_neighbour, NULL));
	/* There is no room to grow, which the kernel says only of a range in one mapping. */
	for (int i = 0; i < 5000; i++)
		CHECK(mremap(p, 2 * LEN, 3 * LEN, 0) == MAP_FAILED && errno == ENOMEM);
	neighbour = NULL;
	CHECK(!pthread_join(thread, NULL));
}

static void hugetlb_mapping_stays_whole(const void *sources)
{
	char *p = mmap(NULL, 3 * HUGE_PAGE, RW, PRIVATE | MAP_HUGETLB | MAP_NORESERVE, -1, 0);
	size_t before;

	if (p == MAP_FAILED)
		cases_skip("no hugetlb here");
	client_open(sources);
	client_check_monitor();
	client_watch(p, PAGE);
	before = count_mappings();
	CHECK(!memmon_unwatch(client_watch(p + HUGE_PAGE, PAGE)));
	madvise(p + HUGE_PAGE, HUGE_PAGE, MADV_DONTNEED);
	CHECK(count_mappings() == before);
}

static void hugetlb_mapping_stays_whole_without_queries(const void *sources)
{
	forbid_procmap_query();
	hugetlb_mapping_stays_whole(sources);
}

static void removal_reaches_every_view(const void *sources)
{
	char *p = mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char *view = mremap(p, 0, LEN, MREMAP_MAYMOVE);
	struct memmon_watch *watch;

	client_open(sources);
	watch = client_watch(p, LEN);
	client_watch(view, LEN);
	CHECK(!mm_syscall(SYS_madvise, view, LEN, MADV_REMOVE) && !memmon_valid(watch));
}

/* The child keeps the descriptor, and so the kernel keeps whatever is still registered. */
static void nothing_waits_after_the_last_close(const void *sources)
{
	char *p = fresh(LEN);

	need_no_sanitizer();
	client_open(sources);
	client_watch(p, LEN);
	if (!mm_syscall(SYS_clone, SIGCHLD))
		for (;;)
			pause();
	CHECK(!memmon_close(client));
	discard_inline(p, LEN);
	while (count_entries("/proc/self/task") > 1)
		usleep(1000);
}

static void ignore(int signal)
{
}

static void survives_signals(const void *sources)
{
	client_open(sources);
	CHECK(!sigaction(SIGPROF, &(struct sigaction){ .sa_handler = ignore }, NULL));
	for (pid_t thread = getpid(); thread < getpid() + 64; thread++)
		mm_syscall(SYS_tgkill, getpid(), thread, SIGPROF);
	/* glibc interrupts every thread for this, whatever its mask. */
	CHECK(!setuid(getuid()));
	client_check_kernel();
}

static void unprivileged(const void *sources)
{
	if (!getuid() && (setgid(65534) || setuid(65534)))
		cases_skip("no other user here");
	client_open(sources);
	client_check_kernel();
}

static void locked_memory(const void *sources)
{
	need_no_sanitizer();
	if (mlockall(MCL_FUTURE) || !mm_map_fenced(4 * HUGE_PAGE))
		cases_skip("too little memory may be locked here");
	client_open(sources);
	client_check_monitor();
}

static int own_userfaultfd(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	int fd = (int)mm_syscall(SYS_userfaultfd, MM_UFFD_USER_MODE_ONLY);

	CHECK(fd >= 0 && !ioctl(fd, UFFDIO_API, &api));
	return fd;
}

static int own_register(int fd, char *p)
{
	struct uffdio_register request = { { (uintptr_t)p, LEN }, UFFDIO_REGISTER_MODE_WP };

	return ioctl(fd, UFFDIO_REGISTER, &request) ? errno : 0;
}

static void program_has_a_userfaultfd(const void *sources)
{
	char *theirs = fresh(LEN);

	client_open(sources);
	CHECK(!own_register(own_userfaultfd(), theirs));
	CHECK(client_refusal(theirs, LEN) == EBUSY);
	CHECK(own_register(own_userfaultfd(), theirs) == EBUSY);
	client_check_kernel();
}

static int open_nothing(void)
{
	return 0;
}

static int open_epoll(void)
{
	return epoll_create1(0);
}

static int open_file(void)
{
	return open("/dev/zero", O_RDONLY);
}

static void every_descriptor_is_closed(const void *sources)
{
	static int (*const reuses[])(void) = { open_nothing, open_epoll, open_file,
					       own_userfaultfd };

	client_open(sources);
	for (size_t i = 0; i < MM_COUNT(reuses); i++) {
		char *p = fresh(LEN), *split = fresh(4 * LEN);
		struct memmon_watch *watch = client_watch(p, LEN);
		int reused[4];

		client_watch(split + LEN, LEN);
		for (int fd = 3; fd < 256; fd++)
			close(fd);
		for (size_t j = 0; j < MM_COUNT(reused); j++)
			reused[j] = reuses[i]();
		discard_inline(p, LEN);
		/* Behind a reused number, an event can be a moment late: see fi_memmon(7). */
		usleep(20000);
		CHECK(!memmon_valid(watch));
		grow(split);
		client_check_kernel();
		check_inline(p, LEN);
		for (size_t j = 0; j < MM_COUNT(reused); j++)
			CHECK(fcntl(reused[j], F_GETFD) == 0);
	}
}

static void standard_streams_stay_free(const void *sources)
{
	need_userfaultfd();
	close(STDIN_FILENO);
	client_open(sources);
	client_check_kernel();
	CHECK(open("/dev/null", O_RDONLY) == STDIN_FILENO);
}

/* A pipe's reader must see the end when the program closes its end. */
static void holds_no_descriptor_of_the_program(const void *sources)
{
	int ends[2];
	char byte;

	CHECK(!pipe2(ends, O_NONBLOCK));
	client_open(sources);
	CHECK(!close(ends[1]) && read(ends[0], &byte, 1) == 0);
}

static void huge_pages_stay_huge(const void *sources)
{
	char *p = mm_map_fenced(5 * HUGE_PAGE);
	size_t before;

	p = (char *)mm_range_round((uintptr_t)p, 1, HUGE_PAGE).end;
	madvise(p, 4 * HUGE_PAGE, MADV_HUGEPAGE);
	memset(p, 1, 4 * HUGE_PAGE);
	client_open(sources);
	before = proc_number("/proc/self/smaps_rollup", "AnonHugePages");
	if (before < 4 * HUGE_PAGE / 1024)
		cases_skip("no transparent huge pages here");
	client_watch(p + 3 * PAGE, HUGE_PAGE);
	client_watch(p + 3 * HUGE_PAGE + LEN, LEN);
	CHECK(proc_number("/proc/self/smaps_rollup", "AnonHugePages") >= before);
}

static void huge_pages_stay_huge_without_queries(const void *sources)
{
	forbid_procmap_query();
	huge_pages_stay_huge(sources);
}

static char *_Atomic doomed;

static void *unmap_inline(void *unused)
{
	for (;; doomed = NULL) {
		while (!doomed)
			sched_yield();
		mm_syscall(SYS_munmap, doomed, LEN);
	}
	return unused;
}

/* This thread gets the address while the other is still inside munmap(). */
static void address_is_reused_at_once(const void *sources)
{
	pthread_t thread;
	char *p = fresh(LEN);

	client_open(sources);
	CHECK(!pthread_create(&thread, NULL, unmap_inline, NULL) && !pthread_detach(thread));
	for (int round = 0; round < 500; round++) {
		struct memmon_watch *watch = client_watch(p, LEN);

		doomed = p;
		while (!mm_syscall(SYS_msync, p, LEN, 0))
			;
		CHECK(!memmon_valid(watch) && !memmon_unwatch(watch));
		while (doomed)
			sched_yield();
		CHECK(!mm_map_hole(p, LEN));
	}
}

#define TEST(name) \
	{ \
#name, name \
	}

__attribute__((constructor)) static void add_all(void)
{
	static const struct {
		const char *name;
		void (*run)(const void *sources);
	} tests[] = {
		TEST(faults_never_wait),
		TEST(stacks_and_shared_memory),
		TEST(neighbours_stay_valid),
		TEST(partly_watched_mapping_can_grow),
		TEST(growth_past_the_hooks_leaves_one_mapping),
		TEST(neighbours_watch_does_not_fail_a_move),
		TEST(hugetlb_mapping_stays_whole),
		TEST(hugetlb_mapping_stays_whole_without_queries),
		TEST(removal_reaches_every_view),
		TEST(nothing_waits_after_the_last_close),
		TEST(survives_signals),
		TEST(unprivileged),
		TEST(locked_memory),
		TEST(program_has_a_userfaultfd),
		TEST(every_descriptor_is_closed),
		TEST(standard_streams_stay_free),
		TEST(holds_no_descriptor_of_the_program),
		TEST(huge_pages_stay_huge),
		TEST(huge_pages_stay_huge_without_queries),
		TEST(address_is_reused_at_once),
	};

	for (size_t i = 0; i < MM_COUNT(tests); i++) {
		cases_add(tests[i].run, "userfaultfd", "alone/%s", tests[i].name);
		cases_add(tests[i].run, BOTH, "with-hooks/%s", tests[i].name);
	}
}
