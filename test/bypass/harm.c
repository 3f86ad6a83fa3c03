// SPDX-License-Identifier: BSD-2-Clause
/* Watching must leave a program's stack, heaps and mappings as they would have been. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "client.h"
#include "patchers.h"

#define MIB (1UL << 20)

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .bypassing = true },
	{ "auto", .bypassing = true, .no_query = true },
	{ "userfaultfd", .bypassing = true },
};

static const struct variant with_hooks[] = {
	{ "auto" },
	{ "auto", .bypassing = true },
	{ "auto", .bypassing = true, .no_query = true },
};

static size_t stack_size(void)
{
	pthread_attr_t attr;
	size_t size = 0;

	cr_assert(zero(int, pthread_getattr_np(pthread_self(), &attr)));
	cr_assert(zero(int, pthread_attr_getstacksize(&attr, &size)));
	pthread_attr_destroy(&attr);
	return size;
}

/* Each level watches a local array, and makes the stack grow. */
static __attribute__((noinline)) void descend(int levels, bool bypassing)
{
	char local[256 << 10];
	char *page = (char *)mm_range_round(0, (uintptr_t)local, PAGE).end;
	struct memmon_watch *watch = client_watch(memset(local, 1, sizeof(local)), sizeof(local));

	if (levels)
		descend(levels - 1, bypassing);
	cr_assert(memmon_valid(watch));
	if (bypassing)
		discard_inline(page, PAGE);
	else
		cr_assert(zero(int, madvise(page, PAGE, MADV_DONTNEED)));
	cr_assert(not(memmon_valid(watch)));
	client_watch(page, PAGE);
}

VARIANTS(harm, the_main_stack_stays_one_mapping, setups)
ParameterizedTest(struct variant *variant, harm, the_main_stack_stays_one_mapping)
{
	size_t before = stack_size();

	need_no_sanitizer();
	cr_assert(eq(long, syscall(SYS_gettid), getpid()));
	client_open_as(variant);
	descend(8, variant->bypassing);
	cr_assert(eq(sz, stack_size(), before));
}

/* Watches each new record once, as a cache of 64 entries would, and keeps the records. */
static void *keep_records(void *allocate)
{
	struct memmon_watch *recent[64] = { 0 };

	for (size_t i = 0; i < 3000; i++) {
		char *record = ((void *(*)(size_t))allocate)(2 * PAGE);

		memmon_unwatch(recent[i % MM_COUNT(recent)]);
		recent[i % MM_COUNT(recent)] = client_watch(memset(record, 1, 2 * PAGE), 2 * PAGE);
	}
	return NULL;
}

static void check_growth(const struct variant *variant, void *(*allocate)(size_t), bool in_thread)
{
	pthread_t thread;
	size_t before;

	need_no_sanitizer();
	client_open_as(variant);
	before = count_mappings();
	if (in_thread) {
		cr_assert(zero(int, pthread_create(&thread, NULL, keep_records, allocate)));
		cr_assert(zero(int, pthread_join(thread, NULL)));
	} else {
		keep_records(allocate);
	}
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(lt(sz, count_mappings(), before + 30));
}

VARIANTS(harm, a_threads_heap_leaks_no_mappings, setups)
ParameterizedTest(struct variant *variant, harm, a_threads_heap_leaks_no_mappings)
{
	check_growth(variant, malloc, true);
}

static void *extend_break(size_t len)
{
	return sbrk((intptr_t)len);
}

VARIANTS(harm, the_main_heap_leaks_no_mappings, with_hooks)
ParameterizedTest(struct variant *variant, harm, the_main_heap_leaks_no_mappings)
{
	check_growth(variant, extend_break, false);
}

static void *map(size_t len)
{
	return mmap(NULL, len, RW, PRIVATE, -1, 0);
}

VARIANTS(harm, adjacent_mappings_still_merge, with_hooks)
ParameterizedTest(struct variant *variant, harm, adjacent_mappings_still_merge)
{
	check_growth(variant, map, false);
}

/* The hook on mprotect() treats the memory beside a registered range as a heap that grows. */
Test(harm, mprotect_leaves_a_watched_file_registered)
{
	int fd = memfd_create("file", 0);
	struct memmon_watch *watch;
	char *p = fresh(2 * LEN), *last = p + LEN - PAGE;

	need_hooks();
	need_no_sanitizer();
	need_userfaultfd_on_shared();
	make_bypassing();
	client_open("auto");
	cr_assert(zero(int, ftruncate(fd, (off_t)LEN)));
	cr_assert(eq(ptr, mmap(last, PAGE, RW, MAP_SHARED | MAP_FIXED, fd, 0), last));
	watch = client_watch(memset(last, 1, PAGE), PAGE);
	client_watch(p + LEN, LEN);
	cr_assert(zero(int, mprotect(last, PAGE, RW)));
	cr_assert(has_vm_flag(last, "uw"));
	cr_assert(memmon_valid(watch));
	map_inline(last, PAGE, PRIVATE | MAP_FIXED, -1);
	cr_assert(not(memmon_valid(watch)));
}

/* Unregistering such a mapping can crash Linux 6.12, so none is ever registered. */
Test(harm, a_file_on_a_disk_is_never_registered)
{
	static char data[1 << 20] = { 1 };
	char *p = fresh(2 * LEN);

	need_hooks();
	need_userfaultfd();
	make_bypassing();
	setenv("FI_MEMMON_FILES", "on", 1);
	client_open("auto");
	cr_assert(eq(ptr, mmap(p, LEN, RW, MAP_PRIVATE | MAP_FIXED, open("/bin/sh", O_RDONLY), 0),
		     p));
	cr_assert(eq(int, client_refusal(p, PAGE), ENOTSUP));
	client_watch(data, sizeof(data));
	client_watch(p + LEN, LEN);
	cr_assert(zero(int, mprotect(p, LEN, RW)));
	cr_assert(not(has_vm_flag(p + LEN - PAGE, "uw")));
	cr_assert(not(has_vm_flag(data + LEN, "uw")));
}

/* The second step's mapping merges with the first only if that is not registered. */
static void check_move_of_two_steps(int fd, int flags)
{
	char *p = fresh(2 * LEN), *to = fresh(4 * LEN);
	struct memmon_watch *watch;

	cr_assert(zero(int, ftruncate(fd, (off_t)(4 * LEN))));
	cr_assert(eq(ptr, mmap(p, LEN, RW, flags | MAP_FIXED, fd, 0), p));
	p[0] = 1;
	memmon_watch(client, p, PAGE, &watch);
	cr_assert(eq(ptr, mmap(p + LEN, LEN, RW, flags | MAP_FIXED, fd, (off_t)LEN), p + LEN));
	/* A private mapping would get an anon_vma of its own, and then never merge. */
	if (flags == MAP_SHARED) {
		p[LEN] = 2;
		memmon_watch(client, p + LEN, PAGE, &watch);
	}
	cr_assert(eq(ptr, mremap(p, 2 * LEN, 2 * LEN, MREMAP_MAYMOVE | MREMAP_FIXED, to), to));
	cr_assert(eq(int, to[0] + to[LEN], flags == MAP_SHARED ? 3 : 1));
}

VARIANTS(harm, a_file_that_was_mapped_in_two_steps_moves, with_hooks)
ParameterizedTest(struct variant *variant, harm, a_file_that_was_mapped_in_two_steps_moves)
{
	need_hooks();
	client_open_as(variant);
	for (int flags = MAP_SHARED; flags <= MAP_PRIVATE; flags++) {
		char path[] = "/var/tmp/memmon-test-XXXXXX";
		struct statfs system;

		check_move_of_two_steps(memfd_create("file", 0), flags);
		/* On overlayfs the two steps do not merge without memmon either. */
		if (!statfs("/var/tmp", &system) && system.f_type == OVERLAYFS_SUPER_MAGIC)
			continue;
		check_move_of_two_steps(mkstemp(path), flags);
		cr_assert(zero(int, unlink(path)));
	}
}

static char *map_touched(int flags, int fd)
{
	cr_assert(fd < 0 || !ftruncate(fd, (off_t)LEN));
	return memset(mmap(NULL, LEN, RW, flags, fd, 0), 1, LEN);
}

Test(harm, an_inline_remap_file_pages_leaves_only_private_memory_cached)
{
	const char *message;

	need_hooks();
	need_userfaultfd_on_shared();
	cr_assert(ne(ptr, dlopen(LIBRARIES "/libremap_file_pages.so", RTLD_NOW), NULL));
	client_open("auto");
	capture_stderr();
	client_check_monitor();
	cr_assert(
		eq(int, client_refusal(map_touched(MAP_SHARED | MAP_ANONYMOUS, -1), LEN), ENOTSUP));
	cr_assert(eq(int, client_refusal(map_touched(MAP_SHARED, memfd_create("file", 0)), LEN),
		     ENOTSUP));
	cr_assert(eq(u64, memmon_private_stats()->declined[MM_INLINE_CALL], 2));
	message = captured_stderr();
	cr_assert(ne(ptr, strstr(message, "is not cached"), NULL));
	cr_assert(eq(ptr, strchr(message, '\n'), strrchr(message, '\n')));
}

/* UCX reports every mmap(). With UFFDIO_UNREGISTER forbidden, a page that memmon tried stays. */
Test(harm, a_file_that_ucx_maps_is_left_alone)
{
	char *p = fresh(2 * LEN);
	int fd = memfd_create("file", 0);

	need_hooks();
	need_no_sanitizer();
	need_userfaultfd_on_shared();
	load_ucx(false);
	make_bypassing();
	client_open("auto");
	cr_assert(zero(int, ftruncate(fd, (off_t)LEN)));
	cr_assert(zero(int, mprotect(p, LEN, PROT_NONE)));
	client_watch(p + LEN, LEN);
	forbid_uffd_unregister();
	cr_assert(eq(ptr, mmap(p, LEN, RW, MAP_SHARED | MAP_FIXED, fd, 0), p));
	cr_assert(not(has_vm_flag(p + LEN - PAGE, "uw")));
}

/* UFFDIO_UNREGISTER takes time by the size of its range, so what it was given shows the cost. */
static void check_small_discard(void)
{
	char *p = mm_map_fenced(64 * MIB);
	struct memmon_watch *watch = client_watch(p, 64 * MIB), *small;

	cr_assert(zero(int, madvise(p + 32 * MIB, PAGE, MADV_DONTNEED)));
	cr_assert(not(memmon_valid(watch)));
	cr_assert(not(has_vm_flag(p + 32 * MIB, "uw")));
	cr_assert(has_vm_flag(p, "uw"));
	cr_assert(has_vm_flag(p + 63 * MIB, "uw"));
	cr_assert(zero(int, memmon_unwatch(watch)));
	cr_assert(not(has_vm_flag(p, "uw")));
	cr_assert(not(has_vm_flag(p + 63 * MIB, "uw")));

	small = client_watch(p + 32 * MIB, PAGE);
	cr_assert(not(has_vm_flag(p, "uw")));
	cr_assert(zero(int, memmon_unwatch(small)));
}

Test(harm, a_small_discard_unregisters_little)
{
	client_open("memhooks,userfaultfd");
	check_small_discard();
}

Test(harm, a_small_discard_unregisters_little_among_20000_mappings)
{
	need_no_sanitizer();
	for (int i = 0; i < 10000; i++)
		cr_assert(ne(ptr, mm_map_fenced(PAGE), NULL));
	cr_assert(gt(sz, count_mappings(), 20000));
	client_open("memhooks,userfaultfd");
	/* Enough watches to make memmon count the mappings. */
	for (int i = 0; i < 200; i++)
		client_watch(fresh(PAGE), PAGE);
	check_small_discard();
}

static __thread char thread_local_data[1000 << 10];
static _Atomic bool called;

static void use_stack(void *context, const void *addr, size_t len)
{
	volatile char local[512 << 10];

	for (size_t at = sizeof(local); at; at -= PAGE)
		local[at - 1] = thread_local_data[at];
	called = true;
}

Test(harm, thread_local_data_leaves_a_callback_its_stack)
{
	const struct memmon_attr attr = { sizeof(attr), .stale = use_stack };
	char *p = fresh(LEN);

	thread_local_data[0] = 1;
	cr_assert(zero(int, memmon_open(&attr, &client)));
	cr_assert(not(has_thread("memmon-notify")));
	client_watch(p, LEN);
	replace(p, LEN);
	while (!called)
		usleep(1000);
}

static void *hit(void *watch)
{
	for (int i = 0; i < 1000; i++)
		cr_assert(memmon_valid(watch));
	return NULL;
}

/* More threads than counters, so that some share one. */
Test(harm, threads_count_their_hits_apart)
{
	pthread_t threads[MM_HIT_COUNTERS + 16];
	const struct mm_stats *stats;
	struct memmon_watch *watch;
	size_t used = 0;

	client_open("memhooks");
	stats = memmon_private_stats();
	watch = client_watch(fresh(LEN), LEN);
	for (size_t i = 0; i < MM_COUNT(threads); i++)
		cr_assert(zero(int, pthread_create(&threads[i], NULL, hit, watch)));
	for (size_t i = 0; i < MM_COUNT(threads); i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
	for (size_t i = 0; i < MM_HIT_COUNTERS; i++)
		used += stats->hits[i].own && stats->hits[i].own <= 1000;
	cr_assert(eq(sz, used, MM_HIT_COUNTERS));
	cr_assert(eq(u64, mm_stats_hits(stats), 1000 * MM_COUNT(threads) + 1));
}
