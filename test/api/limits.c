// SPDX-License-Identifier: BSD-2-Clause
/* Many watches, and a process that has run out of something. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "client.h"

#define BOTH "memhooks,userfaultfd"

static size_t map_limit(void)
{
	char text[32] = "";
	int fd = open("/proc/sys/vm/max_map_count", O_RDONLY);

	CHECK(read(fd, text, sizeof(text) - 1) > 0 && !close(fd));
	return strtoul(text, NULL, 10);
}

static size_t small_map_limit(void)
{
	if (map_limit() > 300000)
		cases_skip("vm.max_map_count is too high to reach");
	need_no_sanitizer();
	return map_limit();
}

CASE(hundred_thousand_watches_leave_mappings_free)
{
	enum { COUNT = 100000 };
	static struct memmon_watch *watches[COUNT];
	char *p = mm_map_fenced(2 * PAGE * COUNT);

	need_no_sanitizer();
	client_open(BOTH);
	p[0] = 1;
	for (size_t i = 0; i < COUNT; i++) {
		size_t at = i * 7919 % COUNT;

		CHECK(!memmon_private_watch(client, p + 2 * PAGE * at, PAGE, MM_PINNED,
					    &watches[at]));
	}
	CHECK(count_mappings() < map_limit() / 2);
	for (size_t at = 5; at < COUNT - 1; at += 997) {
		if (at % 2)
			discard_inline(p + 2 * PAGE * at, PAGE);
		else
			CHECK(!madvise(p + 2 * PAGE * at, 2 * PAGE, MADV_DONTNEED));
		CHECK(!memmon_valid(watches[at]) && memmon_valid(watches[at + 1]));
	}
	CHECK(!memmon_close(client) && count_mappings() < 1000);
}

/* Without memmon these would all merge into one mapping. */
static void adjacent_buffers(const void *sources)
{
	size_t limit = small_map_limit();
	int refusal = 0;

	client_open(sources);
	for (size_t i = 0; i < limit + 1000; i++) {
		char *p = mmap(NULL, PAGE, RW, PRIVATE | MAP_POPULATE, -1, 0);
		struct memmon_watch *watch;

		CHECK(p != MAP_FAILED);
		refusal = memmon_watch(client, p, PAGE, &watch);
		CHECK(!refusal || (refusal == -ENOMEM && i > 1000));
	}
	CHECK(count_mappings() < limit / 5 * 4);
}

CASE(adjacent_buffers_leave_mappings_free)
{
	adjacent_buffers(BOTH);
}

CASE(adjacent_buffers_leave_mappings_free_without_hooks)
{
	adjacent_buffers("userfaultfd");
}

/* A watch that was granted must work; declining is allowed. */
static void check_safe(char *p)
{
	struct memmon_watch *watch;

	if (memmon_watch(client, p + PAGE, PAGE, &watch))
		return;
	CHECK(!madvise(p, LEN, MADV_DONTNEED) && !memmon_valid(watch));
}

CASE(out_of_mappings)
{
	size_t limit = small_map_limit(), split = 0;
	char *p = fresh(LEN), *filler = mmap(NULL, 2 * limit * PAGE, PROT_NONE, PRIVATE, -1, 0);

	client_open("auto");
	client_check_monitor();
	while (!mprotect(filler + 2 * PAGE * split, PAGE, PROT_READ))
		split++;
	check_safe(p);
	CHECK(!munmap(filler, 2 * limit * PAGE));
	for (int tries = 0; client_refusal(p, LEN); tries++)
		CHECK(tries < 2000);
	client_check_monitor();
}

CASE(out_of_descriptors)
{
	struct rlimit was;
	char *p = fresh(LEN);

	need_no_sanitizer();
	CHECK(!getrlimit(RLIMIT_NOFILE, &was));
	capture_stderr();
	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, was.rlim_max }));
	client_open("auto");
	check_safe(p);
	CHECK(!setrlimit(RLIMIT_NOFILE, &was) && !memmon_close(client));
	client_open("auto");
	client_check_monitor();
}

static void never(void *context, const void *addr, size_t len)
{
	cases_fail("a callback without a thread");
}

CASE(out_of_threads)
{
	const struct memmon_attr attr = { sizeof(attr), .stale = never };

	need_hooks();
	need_no_sanitizer();
	if (!getuid() && setuid(65534))
		cases_skip("no other user here");
	CHECK(!setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }));
	client_open("auto");
	client_check_monitor();
	CHECK(!memmon_open(&attr, &client) && client_refusal(fresh(LEN), LEN) == ENOMEM);
}

static size_t wakeups(void)
{
	size_t total = 0;
	glob_t threads;

	CHECK(!glob("/proc/self/task/*/status", 0, NULL, &threads) && threads.gl_pathc > 1);
	for (size_t i = 0; i < threads.gl_pathc; i++)
		if (strtol(threads.gl_pathv[i] + sizeof("/proc/self/task"), NULL, 10) != getpid())
			total += proc_number(threads.gl_pathv[i], "voluntary_ctxt_switches");
	globfree(&threads);
	return total;
}

static void nothing(void *context, const void *addr, size_t len)
{
}

CASE(idle_threads_sleep)
{
	const struct memmon_attr attr = { sizeof(attr), .stale = nothing };
	size_t before;

	need_no_sanitizer();
	CHECK(!memmon_open(&attr, &client));
	client_check_monitor();
	client_watch(fresh(LEN), LEN);
	for (int tries = 0; before = wakeups(), usleep(300000), wakeups() != before; tries++)
		CHECK(tries < 5);
}
