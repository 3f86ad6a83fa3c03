// SPDX-License-Identifier: BSD-2-Clause
/* The userfaultfd source, and what it must not do to the program. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "client.h"
#include "source/userfaultfd/uffd_abi.h"

#define HUGE_PAGE (2UL << 20)

static const struct variant sources[] = {
	{ "userfaultfd", .bypassing = true },
	{ "memhooks,userfaultfd", .bypassing = true },
};

static const struct variant queries[] = {
	{ "userfaultfd", .bypassing = true },
	{ "userfaultfd", .bypassing = true, .no_query = true },
	{ "memhooks,userfaultfd", .bypassing = true },
	{ "memhooks,userfaultfd", .bypassing = true, .no_query = true },
};

VARIANTS(kernel, faults_never_wait, sources)
ParameterizedTest(struct variant *variant, kernel, faults_never_wait)
{
	char *p = mm_map_fenced(LEN);
	int zero = open("/dev/zero", O_RDONLY);

	client_open_as(variant);
	client_watch(p, LEN);
	cr_assert(eq(long, read(zero, p + PAGE, PAGE), (ssize_t)PAGE));
	discard_inline(p, LEN);
	cr_assert(eq(long, read(zero, p, LEN), (ssize_t)LEN));
	memset(p, 1, LEN);
}

static void *watch_own_stack(void *unused)
{
	char room[1 << 18];

	memset(room, 1, sizeof(room));
	client_check_inline((char *)mm_range_round((uintptr_t)room, 1, LEN).end, PAGE);
	return unused;
}

VARIANTS(kernel, stacks_and_shared_memory, sources)
ParameterizedTest(struct variant *variant, kernel, stacks_and_shared_memory)
{
	pthread_t thread;

	need_userfaultfd_on_shared();
	client_open_as(variant);
	watch_own_stack(NULL);
	cr_assert(zero(int, pthread_create(&thread, NULL, watch_own_stack, NULL)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
	client_check_inline(memset(mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, LEN),
			    LEN);
}

VARIANTS(kernel, neighbours_stay_valid, sources)
ParameterizedTest(struct variant *variant, kernel, neighbours_stay_valid)
{
	char *p = fresh(3 * LEN);
	struct memmon_watch *watch;

	client_open_as(variant);
	watch = client_watch(p + LEN, LEN);
	client_watch(p, LEN);
	replace(p, LEN);
	discard_inline(p + 2 * LEN, LEN);
	cr_assert(zero(int, madvise(p + LEN, LEN, MADV_WILLNEED)));
	cr_assert(zero(int, madvise(p + LEN, LEN, MADV_DONTFORK)));
	cr_assert(memmon_valid(watch));
	discard_inline(p + LEN, PAGE);
	cr_assert(not(memmon_valid(watch)));
}

static bool grows(char *p)
{
	return mremap(p, 4 * LEN, 64 * LEN, MREMAP_MAYMOVE) != MAP_FAILED;
}

VARIANTS(kernel, partly_watched_mapping_can_grow, sources)
ParameterizedTest(struct variant *variant, kernel, partly_watched_mapping_can_grow)
{
	char *p = mm_map_fenced(4 * LEN);
	pid_t child;

	client_open_as(variant);
	/* It has no page yet, which is when a split could become permanent. */
	client_watch(p + LEN, LEN);
	memset(p, 1, 4 * LEN);
	child = fork();
	if (!child)
		_exit(!grows(p));
	cr_assert(zero(int, wait_for(child)));
	client_watch(p + 2 * LEN, PAGE);
	cr_assert(grows(p), "mremap: %s", strerror(errno));
}

VARIANTS(kernel, growth_past_the_hooks_leaves_one_mapping, sources)
ParameterizedTest(struct variant *variant, kernel, growth_past_the_hooks_leaves_one_mapping)
{
	char *p = fresh(4 * LEN);
	struct memmon_watch *watch;

	client_open_as(variant);
	watch = client_watch(p, 2 * LEN);
	cr_assert(zero(long, syscall_inline(SYS_munmap, p + 2 * LEN, 2 * LEN, 0)));
	cr_assert(eq(long, syscall_inline(SYS_mremap, p, 2 * LEN, (long)(4 * LEN)), (long)p));
	cr_assert(zero(int, memmon_unwatch(watch)));
	cr_assert(grows(p), "mremap: %s", strerror(errno));
}

static char *_Atomic neighbour;

static void *watch_neighbour(void *unused)
{
	for (char *p; (p = neighbour);)
		cr_assert(zero(int, client_refusal(p, PAGE)));
	return unused;
}

/* A registered range is widened to a huge page, and so reaches past its own buffer. */
VARIANTS(kernel, neighbours_watch_does_not_fail_a_move, sources)
ParameterizedTest(struct variant *variant, kernel, neighbours_watch_does_not_fail_a_move)
{
	char *block = (char *)mm_range_round((uintptr_t)fresh(4 * HUGE_PAGE), 1, HUGE_PAGE).end;
	char *p = block + HUGE_PAGE - LEN;
	pthread_t thread;

	client_open_as(variant);
	neighbour = block;
	cr_assert(zero(int, pthread_create(&thread, NULL, watch_neighbour, NULL)));
	/* There is no room to grow, which the kernel says only of a range in one mapping. */
	for (int i = 0; i < 5000; i++) {
		cr_assert(eq(ptr, mremap(p, 2 * LEN, 3 * LEN, 0), MAP_FAILED));
		cr_assert(eq(int, errno, ENOMEM));
	}
	neighbour = NULL;
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

VARIANTS(kernel, hugetlb_mapping_stays_whole, queries)
ParameterizedTest(struct variant *variant, kernel, hugetlb_mapping_stays_whole)
{
	char *p = mmap(NULL, 3 * HUGE_PAGE, RW, PRIVATE | MAP_HUGETLB | MAP_NORESERVE, -1, 0);
	size_t before;

	need_userfaultfd_on_shared();
	if (p == MAP_FAILED)
		cr_skip("no hugetlb here");
	client_open_as(variant);
	client_check_monitor();
	client_watch(p, PAGE);
	before = count_mappings();
	cr_assert(zero(int, memmon_unwatch(client_watch(p + HUGE_PAGE, PAGE))));
	madvise(p + HUGE_PAGE, HUGE_PAGE, MADV_DONTNEED);
	cr_assert(eq(sz, count_mappings(), before));
}

VARIANTS(kernel, removal_reaches_every_view, sources)
ParameterizedTest(struct variant *variant, kernel, removal_reaches_every_view)
{
	char *p = mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char *view = mremap(p, 0, LEN, MREMAP_MAYMOVE);
	struct memmon_watch *watch;

	need_userfaultfd_on_shared();
	client_open_as(variant);
	watch = client_watch(memset(p, 1, LEN), LEN);
	client_watch(memset(view, 1, LEN), LEN);
	cr_assert(zero(long, syscall_inline(SYS_madvise, view, LEN, MADV_REMOVE)));
	cr_assert(not(memmon_valid(watch)));
}

/* The child keeps the descriptor, and so the kernel keeps whatever is still registered. */
VARIANTS(kernel, nothing_waits_after_the_last_close, sources)
ParameterizedTest(struct variant *variant, kernel, nothing_waits_after_the_last_close)
{
	const size_t threads = count_entries("/proc/self/task");
	const pid_t parent = getpid();
	char *p = fresh(LEN);

	need_no_sanitizer();
	client_open_as(variant);
	client_watch(p, LEN);
	if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (getppid() == parent)
			sleep(1);
		_exit(0);
	}
	cr_assert(zero(int, memmon_close(client)));
	discard_inline(p, LEN);
	while (count_entries("/proc/self/task") > threads)
		usleep(1000);
}

static void ignore(int signal)
{
}

VARIANTS(kernel, survives_signals, sources)
ParameterizedTest(struct variant *variant, kernel, survives_signals)
{
	client_open_as(variant);
	cr_assert(zero(int, sigaction(SIGPROF, &(struct sigaction){ .sa_handler = ignore }, NULL)));
	for (pid_t thread = getpid(); thread < getpid() + 64; thread++)
		syscall(SYS_tgkill, getpid(), thread, SIGPROF);
	/* glibc interrupts every thread for this, whatever its mask. */
	cr_assert(zero(int, setuid(getuid())));
	client_check_kernel();
}

VARIANTS(kernel, unprivileged, sources)
ParameterizedTest(struct variant *variant, kernel, unprivileged)
{
	/* The other user may be unable to read the module. */
	make_bypassing();
	if (!getuid() && (setgid(65534) || setuid(65534)))
		cr_skip("no other user here");
	client_open_as(variant);
	client_check_kernel();
}

VARIANTS(kernel, locked_memory, sources)
ParameterizedTest(struct variant *variant, kernel, locked_memory)
{
	need_no_sanitizer();
	if (mlockall(MCL_FUTURE) || !mm_map_fenced(4 * HUGE_PAGE))
		cr_skip("too little memory may be locked here");
	client_open_as(variant);
	client_check_monitor();
}

static int own_register(int fd, char *p)
{
	struct uffdio_register request = { { (uintptr_t)p, LEN }, UFFDIO_REGISTER_MODE_WP };

	return ioctl(fd, UFFDIO_REGISTER, &request) ? errno : 0;
}

VARIANTS(kernel, program_has_a_userfaultfd, sources)
ParameterizedTest(struct variant *variant, kernel, program_has_a_userfaultfd)
{
	char *theirs = fresh(LEN);

	client_open_as(variant);
	cr_assert(zero(int, own_register(open_userfaultfd(), theirs)));
	cr_assert(eq(int, client_refusal(theirs, LEN), EBUSY));
	cr_assert(eq(int, own_register(open_userfaultfd(), theirs), EBUSY));
	client_check_kernel();
}

VARIANTS(kernel, standard_streams_stay_free, sources)
ParameterizedTest(struct variant *variant, kernel, standard_streams_stay_free)
{
	need_userfaultfd();
	close(STDIN_FILENO);
	client_open_as(variant);
	client_check_kernel();
	cr_assert(eq(int, open("/dev/null", O_RDONLY), STDIN_FILENO));
}

/* A pipe's reader must see the end when the program closes its end. */
VARIANTS(kernel, holds_no_descriptor_of_the_program, sources)
ParameterizedTest(struct variant *variant, kernel, holds_no_descriptor_of_the_program)
{
	int ends[2];
	char byte;

	cr_assert(zero(int, pipe2(ends, O_NONBLOCK)));
	client_open_as(variant);
	cr_assert(zero(int, close(ends[1])));
	cr_assert(eq(long, read(ends[0], &byte, 1), 0));
}

VARIANTS(kernel, huge_pages_stay_huge, queries)
ParameterizedTest(struct variant *variant, kernel, huge_pages_stay_huge)
{
	char *p = mm_map_fenced(5 * HUGE_PAGE);
	size_t before;

	p = (char *)mm_range_round((uintptr_t)p, 1, HUGE_PAGE).end;
	madvise(p, 4 * HUGE_PAGE, MADV_HUGEPAGE);
	memset(p, 1, 4 * HUGE_PAGE);
	client_open_as(variant);
	before = proc_number("/proc/self/smaps_rollup", "AnonHugePages");
	if (before < 4 * HUGE_PAGE / 1024)
		cr_skip("no transparent huge pages here");
	client_watch(p + 3 * PAGE, HUGE_PAGE);
	client_watch(p + 3 * HUGE_PAGE + LEN, LEN);
	cr_assert(ge(sz, proc_number("/proc/self/smaps_rollup", "AnonHugePages"), before));
}

static char *_Atomic doomed;

static void *unmap_inline(void *unused)
{
	for (;; doomed = NULL) {
		while (!doomed)
			sched_yield();
		syscall_inline(SYS_munmap, doomed, LEN, 0);
	}
	return unused;
}

/* This thread gets the address while the other is still inside munmap(). */
VARIANTS(kernel, address_is_reused_at_once, sources)
ParameterizedTest(struct variant *variant, kernel, address_is_reused_at_once)
{
	pthread_t thread;
	char *p = fresh(LEN);

	client_open_as(variant);
	cr_assert(zero(int, pthread_create(&thread, NULL, unmap_inline, NULL)));
	cr_assert(zero(int, pthread_detach(thread)));
	for (int round = 0; round < 500; round++) {
		struct memmon_watch *watch = client_watch(p, LEN);

		doomed = p;
		while (!syscall(SYS_msync, p, LEN, 0))
			;
		cr_assert(not(memmon_valid(watch)));
		cr_assert(zero(int, memmon_unwatch(watch)));
		while (doomed)
			sched_yield();
		cr_assert(zero(int, mm_map_hole(p, LEN)));
	}
}
