// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a monitor costs. The real verbs provider and its real cache run on the stand-in for
 * libibverbs, which takes no time. ci/bench runs these cases under each monitor, in turns.
 */
#include <dlfcn.h>
#include <memmon.h>
#include <stdio.h>
#include <stdlib.h>

#include "domain.h"
#include "patchers.h"
#include "process.h"
#include "standin.h"
#include "timing.h"

#define VAST (64UL << 30)

static struct mm_loopback loopback, second;
static char *cached, *cached_in_second, *file, *unwatched, *spot, *vast;

static void bare_system_call(void)
{
	getppid();
}

static void hit(void)
{
	domain_key(&loopback, cached, LEN);
}

static void hit_in_second(void)
{
	domain_key(&second, cached_in_second, LEN);
}

static void hit_file(void)
{
	domain_key(&loopback, file, LEN);
}

static void map_unmap(void)
{
	munmap(mmap(NULL, LEN, RW, PRIVATE, -1, 0), LEN);
}

static void release(void)
{
	madvise(unwatched, PAGE, MADV_DONTNEED);
}

static void release_beside(void)
{
	madvise(cached + 2 * LEN, PAGE, MADV_DONTNEED);
}

static void use_buffer(int uses)
{
	char *p = mmap(spot, LEN, RW, PRIVATE, -1, 0);

	while (uses--)
		domain_key(&loopback, p, LEN);
	munmap(p, LEN);
}

static void register_unmap(void)
{
	use_buffer(1);
}

static void release_vast(void)
{
	domain_key(&loopback, vast + VAST / 2, LEN);
	madvise(vast, VAST, MADV_DONTNEED);
}

static void release_small(void)
{
	domain_key(&loopback, vast + VAST / 2, LEN);
	madvise(vast + VAST / 2, LEN, MADV_DONTNEED);
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void choose_kind(void)
{
	if (getenv("MEMMON_BYPASSING"))
		make_bypassing();
}

/* A cache that is half full, in a process with threads: libc's locks are cheaper without. */
static void prepare(void)
{
	pthread_t thread;

	cr_assert(zero(int, pthread_create(&thread, NULL, idle, NULL)));
	choose_kind();
	domain_open(&loopback);
	for (int i = 0; i < 500; i++)
		domain_key(&loopback, fresh(PAGE), PAGE);
	cached = fresh(4 * LEN);
	unwatched = fresh(PAGE);
	timing_print("cached", mm_loopback_cached(&loopback, cached, LEN, 50));
}

static void time_releases(void)
{
	timing_rate("release", release, NULL);
	timing_rate("release-beside-watched", release_beside, NULL);
	timing_rate("release-while-hitting", release, hit);
}

/* The buffer lies above the new mappings, so that reading the map would have to pass them all. */
static void time_misses(char *high)
{
	timing_rate("register-unmap", register_unmap, NULL);
	for (int i = 0; i < 5000; i++)
		cr_assert(ne(ptr, mm_map_fenced(PAGE), NULL));
	spot = high;
	cr_assert(zero(int, munmap(spot, LEN)));
	timing_rate("register-unmap-10k-maps", register_unmap, NULL);
}

Test(bench, core)
{
	char *high = fresh(LEN);
	uint32_t before;

	prepare();
	timing_rate("system-call", bare_system_call, NULL);
	timing_rate("hit", hit, NULL);
	timing_rate("hit-while-releasing", hit, release);
	domain_open(&second);
	cached_in_second = fresh(LEN);
	timing_rate("hit-while-hitting", hit, hit_in_second);
	timing_rate("map-unmap", map_unmap, NULL);
	time_releases();
	before = standin_registrations();
	for (int i = 0; i < 1000; i++)
		use_buffer(8);
	timing_print("registrations-per-buffer", (standin_registrations() - before) / 1000.0);
	time_misses(high);
}

static void time_file(int fd, const char *name)
{
	char row[64];

	cr_assert(zero(int, ftruncate(fd, (off_t)LEN)));
	file = mmap(NULL, LEN, RW, MAP_SHARED, fd, 0);
	cr_assert(ne(ptr, file, MAP_FAILED));
	snprintf(row, sizeof(row), "%s-cached", name);
	timing_print(row, mm_loopback_cached(&loopback, memset(file, 1, LEN), LEN, 50));
	snprintf(row, sizeof(row), "hit-%s", name);
	timing_rate(row, hit_file, NULL);
}

/* Hits on files, and what other memory costs while files are watched. */
Test(bench, files)
{
	char path[] = "/dev/shm/memmon-bench-XXXXXX";

	prepare();
	timing_rate("system-call", bare_system_call, NULL);
	time_file(mkstemp(path), "tmpfs");
	unlink(path);
	time_file(memfd_create("bench", 0), "memfd");
	timing_rate("hit", hit, NULL);
	timing_rate("map-unmap", map_unmap, NULL);
}

static __typeof__(memmon_valid) *call_valid;
static struct memmon_watch *watches[2];

static void spin(void)
{
	for (volatile int i = 0; i < 16; i++)
		;
}

static void ask_first(void)
{
	call_valid(watches[0]);
}

static void ask_second(void)
{
	call_valid(watches[1]);
}

/* The C API, from the libmemmon that the plugin has loaded. */
Test(bench, api)
{
	__typeof__(memmon_watch) *watch;
	__typeof__(memmon_open) *open_client;
	struct memmon *client;
	void *library;

	prepare();
	library = dlopen("libmemmon.so.1", RTLD_NOW | RTLD_NOLOAD);
	cr_assert(ne(ptr, library, NULL));
	open_client = dlsym(library, "memmon_open");
	watch = dlsym(library, "memmon_watch");
	call_valid = dlsym(library, "memmon_valid");
	cr_assert(zero(int, open_client(NULL, &client)));
	for (size_t i = 0; i < MM_COUNT(watches); i++)
		cr_assert(zero(int, watch(client, fresh(LEN), LEN, &watches[i])));
	/* A rival that only spins takes as much of a shared core as one that asks. */
	timing_rate("valid-beside-spinning", ask_first, spin);
	timing_rate("valid-beside-valid", ask_first, ask_second);
	timing_print("cached", call_valid(watches[0]));
}

/* The first domain of an Open MPI rank, whose code is scanned then. */
Test(bench, rank_start)
{
	void *library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
	int (*init)(int *count, char ***arguments) = library ? dlsym(library, "MPI_Init") : NULL;
	double begun;

	cr_assert(ne(ptr, init, NULL));
	setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
	setenv("OMPI_MCA_mtl", "^ofi", 1);
	setenv("OMPI_MCA_btl", "^ofi", 1);
	cr_assert(zero(int, init(NULL, NULL)));
	load_providers();
	begun = timing_now();
	domain_open(&loopback);
	timing_print("first-domain", timing_now() - begun);
	_exit(0);
}

Test(bench, old_kernel)
{
	char *high = fresh(LEN);

	forbid_procmap_query();
	prepare();
	time_misses(high);
}

Test(bench, under_ucx)
{
	load_ucx(false);
	prepare();
	time_releases();
}

static struct fid_mem_monitor open_mpi;

static void report(void *addr, size_t len, void *arg, bool from_allocator)
{
	open_mpi.import_ops->notify(&open_mpi, addr, len);
}

static int start(struct fid_mem_monitor *monitor)
{
	return 0;
}

static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	return 0;
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	return true;
}

/* Open MPI's real patcher, and an import like its own: one that only forwards releases. */
Test(bench, inside_open_mpi)
{
	static struct fi_ops_mem_monitor ops = { sizeof(ops), start, NULL, subscribe, NULL, valid };

	load_opal();
	load_providers();
	open_mpi = (struct fid_mem_monitor){ { FI_CLASS_MEM_MONITOR }, &ops };
	cr_assert(zero(int, import_monitor(&open_mpi, 0)));
	subscribe_to_opal(report);
	prepare();
	time_releases();
	_exit(0);
}

Test(bench, pinned)
{
	timing_pin();
	prepare();
	timing_spread("hit", hit);
	timing_spread("release", release);
	timing_spread("release-beside-watched", release_beside);
	timing_spread("register-unmap", register_unmap);
}

Test(bench, growth)
{
	size_t count = 0;
	char *area;

	setenv("FI_MR_CACHE_MAX_COUNT", "200000", 1);
	area = mm_map_fenced(PAGE * 2 * 100000);
	vast = mmap(NULL, VAST, PROT_READ, PRIVATE | MAP_NORESERVE, -1, 0);
	cr_assert(ne(ptr, vast, MAP_FAILED));
	prepare();
	for (; count < 500; count++)
		domain_key(&loopback, area + 2 * PAGE * count, PAGE);
	timing_rate("hit-1k", hit, NULL);
	timing_rate("release-1k", release, NULL);
	timing_rate("release-64KiB", release_small, NULL);
	timing_rate("release-64GiB", release_vast, NULL);
	for (; count < 99500; count++)
		domain_key(&loopback, area + 2 * PAGE * count, PAGE);
	timing_print("all-cached", standin_registrations() - standin_deregistrations() >= 100000);
	timing_rate("hit-100k", hit, NULL);
	timing_rate("release-100k", release, NULL);
	_exit(0);
}

/* Figures of the whole process; memmon's share is the difference from a stock run. */
Test(bench, footprint)
{
	char *area = mm_map_fenced(PAGE * 2 * 20000);
	double begun;

	choose_kind();
	load_providers();
	begun = timing_now();
	domain_open(&loopback);
	timing_print("first-domain", timing_now() - begun);
	for (size_t i = 0; i < 20000; i++)
		domain_key(&loopback, area + 2 * PAGE * i, PAGE);
	timing_print("private-dirty-KiB",
		     (double)proc_number("/proc/self/smaps_rollup", "Private_Dirty"));
}
