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

	cr_assert(gt(long, read(fd, text, sizeof(text) - 1), 0));
	cr_assert(zero(int, close(fd)));
	return strtoul(text, NULL, 10);
}

static size_t small_map_limit(void)
{
	if (map_limit() > 300000)
		cr_skip("vm.max_map_count is too high to reach");
	need_no_sanitizer();
	return map_limit();
}

Test(limits, hundred_thousand_watches_leave_mappings_free)
{
	enum { COUNT = 100000 };
	static struct memmon_watch *watches[COUNT];
	char *p = mm_map_fenced(2 * PAGE * COUNT);

	need_no_sanitizer();
	make_bypassing();
	client_open(BOTH);
	p[0] = 1;
	for (size_t i = 0; i < COUNT; i++) {
		size_t at = i * 7919 % COUNT;

		cr_assert(zero(int, memmon_private_watch(client, p + 2 * PAGE * at, PAGE, MM_PINNED,
							 &watches[at])));
	}
	cr_assert(lt(sz, count_mappings(), map_limit() / 2));
	for (size_t at = 5; at < COUNT - 1; at += 997) {
		if (at % 2)
			discard_inline(p + 2 * PAGE * at, PAGE);
		else
			cr_assert(zero(int, madvise(p + 2 * PAGE * at, 2 * PAGE, MADV_DONTNEED)));
		cr_assert(not(memmon_valid(watches[at])));
		cr_assert(memmon_valid(watches[at + 1]));
	}
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(lt(sz, count_mappings(), 1000));
}

/* Without memmon these would all merge into one mapping. */
static void adjacent_buffers(const char *sources)
{
	size_t limit = small_map_limit();
	int refusal = 0;

	client_open(sources);
	for (size_t i = 0; i < limit + 1000; i++) {
		char *p = mmap(NULL, PAGE, RW, PRIVATE | MAP_POPULATE, -1, 0);
		struct memmon_watch *watch;

		cr_assert(ne(ptr, p, MAP_FAILED));
		refusal = memmon_watch(client, p, PAGE, &watch);
		if (refusal) {
			cr_assert(eq(int, refusal, -ENOMEM));
			cr_assert(gt(sz, i, 1000));
		}
	}
	cr_assert(lt(sz, count_mappings(), limit / 5 * 4));
}

Test(limits, adjacent_buffers_leave_mappings_free)
{
	adjacent_buffers(BOTH);
}

Test(limits, adjacent_buffers_leave_mappings_free_without_hooks)
{
	adjacent_buffers("userfaultfd");
}

/* A watch that was granted must work; declining is allowed. */
static void check_safe(char *p)
{
	struct memmon_watch *watch;

	if (memmon_watch(client, p + PAGE, PAGE, &watch))
		return;
	cr_assert(zero(int, madvise(p, LEN, MADV_DONTNEED)));
	cr_assert(not(memmon_valid(watch)));
}

VARIANTS(limits, out_of_mappings, both_kinds)
ParameterizedTest(struct variant *variant, limits, out_of_mappings)
{
	size_t limit = small_map_limit(), split = 0;
	char *p = fresh(LEN), *filler = mmap(NULL, 2 * limit * PAGE, PROT_NONE, PRIVATE, -1, 0);

	variant_apply(variant);
	client_open("auto");
	client_check_monitor();
	while (!mprotect(filler + 2 * PAGE * split, PAGE, PROT_READ))
		split++;
	check_safe(p);
	cr_assert(zero(int, munmap(filler, 2 * limit * PAGE)));
	for (int tries = 0; client_refusal(p, LEN); tries++)
		cr_assert(lt(int, tries, 5000));
	client_check_monitor();
}

VARIANTS(limits, out_of_descriptors, both_kinds)
ParameterizedTest(struct variant *variant, limits, out_of_descriptors)
{
	struct rlimit was;
	char *p = fresh(LEN);

	variant_apply(variant);
	need_no_sanitizer();
	cr_assert(zero(int, getrlimit(RLIMIT_NOFILE, &was)));
	capture_stderr();
	cr_assert(zero(int, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, was.rlim_max })));
	client_open("auto");
	check_safe(p);
	cr_assert(zero(int, setrlimit(RLIMIT_NOFILE, &was)));
	cr_assert(zero(int, memmon_close(client)));
	client_open("auto");
	client_check_monitor();
}

/* Hooks alone would cache the buffer, and miss its inline release. */
static void check_shortage(unsigned int resource)
{
	char *p = fresh(LEN);
	struct rlimit was;

	need_hooks();
	need_userfaultfd();
	need_no_sanitizer();
	make_bypassing();
	client_open("auto");
	capture_stderr();
	cr_assert(zero(int, getrlimit(resource, &was)));
	cr_assert(zero(int, setrlimit(resource, &(struct rlimit){ 0, was.rlim_max })));
	cr_assert(eq(int, client_refusal(p, LEN), ENOMEM));
	cr_assert(zero(int, setrlimit(resource, &was)));
	cr_assert(ne(ptr, strstr(captured_stderr(), "not cached for now"), NULL));
	client_check_inline(p, LEN);
}

Test(limits, userfaultfd_starts_once_there_is_a_descriptor)
{
	check_shortage(RLIMIT_NOFILE);
}

Test(limits, userfaultfd_starts_once_there_is_memory)
{
	check_shortage(RLIMIT_AS);
}

Test(limits, a_bypassing_process_without_userfaultfd_is_declined_and_told_once)
{
	const char *message;

	need_hooks();
	forbid_userfaultfd();
	make_bypassing();
	unsetenv("FI_MEMMON_SOURCES");
	capture_stderr();
	cr_assert(zero(int, memmon_open(NULL, &client)));
	for (int i = 0; i < 2; i++)
		cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENOTSUP));
	message = captured_stderr();
	cr_assert(ne(ptr, strstr(message, "not cached"), NULL));
	cr_assert(ne(ptr, strstr(message, "FI_MEMMON_SOURCES=memhooks,import"), NULL));
	cr_assert(eq(ptr, strchr(message, '\n'), strrchr(message, '\n')));
	cr_assert(eq(u64, memmon_private_stats()->declined[MM_INLINE_CALL], 2));
}

Test(limits, a_bypassing_process_may_accept_the_risk)
{
	forbid_userfaultfd();
	make_bypassing();
	client_open("memhooks,import");
	client_check_monitor();
}

Test(limits, a_shortage_of_address_space_is_told)
{
	char *p = fresh(LEN);
	struct rlimit was;

	need_hooks();
	need_no_sanitizer();
	client_open("auto");
	capture_stderr();
	cr_assert(zero(int, getrlimit(RLIMIT_AS, &was)));
	cr_assert(zero(int, setrlimit(RLIMIT_AS, &(struct rlimit){ 0, was.rlim_max })));
	cr_assert(eq(int, client_refusal(p, LEN), ENOMEM));
	cr_assert(zero(int, setrlimit(RLIMIT_AS, &was)));
	cr_assert(ne(ptr, strstr(captured_stderr(), "not cached for now"), NULL));
	client_check_monitor();
}

/* Just below the share of vm.max_map_count at which memmon declines. */
Test(limits, a_miss_among_many_mappings_seldom_reads_them)
{
	enum { MISSES = 1000 };
	size_t wanted = small_map_limit() / 4 * 3 - 200, before;
	char *p = fresh(2 * MISSES * PAGE);
	char *filler = mmap(NULL, wanted * PAGE, PROT_NONE, PRIVATE, -1, 0);

	make_bypassing();
	client_open(BOTH);
	for (size_t i = count_mappings(); i < wanted; i += 2)
		cr_assert(zero(int, mprotect(filler + i * PAGE, PAGE, PROT_READ)));
	before = proc_number("/proc/self/io", "rchar");
	for (size_t i = 0; i < MISSES; i++)
		cr_assert(zero(int, client_refusal(p + 2 * i * PAGE, PAGE)));
	/* A line of the maps has about 50 bytes. */
	cr_assert(lt(sz, proc_number("/proc/self/io", "rchar") - before, 5 * 50 * wanted));
}

static void never(void *context, const void *addr, size_t len)
{
	cr_fatal("a callback without a thread");
}

Test(limits, out_of_threads)
{
	const struct memmon_attr attr = { sizeof(attr), .stale = never };

	need_hooks();
	need_no_sanitizer();
	if (!getuid() && setuid(65534))
		cr_skip("no other user here");
	cr_assert(zero(int, setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 })));
	client_open("auto");
	client_check_monitor();
	cr_assert(zero(int, memmon_open(&attr, &client)));
	cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENOMEM));
}

static size_t wakeups(size_t threads_before)
{
	size_t total = 0;
	glob_t threads;

	cr_assert(zero(int, glob("/proc/self/task/*/status", 0, NULL, &threads)));
	cr_assert(gt(sz, threads.gl_pathc, threads_before));
	for (size_t i = 0; i < threads.gl_pathc; i++)
		if (strtol(threads.gl_pathv[i] + sizeof("/proc/self/task"), NULL, 10) != getpid())
			total += proc_number(threads.gl_pathv[i], "voluntary_ctxt_switches");
	globfree(&threads);
	return total;
}

static void nothing(void *context, const void *addr, size_t len)
{
}

VARIANTS(limits, idle_threads_sleep, both_kinds)
ParameterizedTest(struct variant *variant, limits, idle_threads_sleep)
{
	const struct memmon_attr attr = { sizeof(attr), .stale = nothing };
	const size_t threads = count_entries("/proc/self/task");
	size_t before;

	variant_apply(variant);
	need_no_sanitizer();
	cr_assert(zero(int, memmon_open(&attr, &client)));
	client_check_monitor();
	client_watch(fresh(LEN), LEN);
	for (int tries = 0; before = wakeups(threads), usleep(300000), wakeups(threads) != before;
	     tries++)
		cr_assert(lt(int, tries, 5));
}
