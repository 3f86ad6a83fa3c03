// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a monitor costs. The real verbs provider and the real caches run on the stand-in for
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
static char *cached, *cached_in_second, *file, *unwatched, *spot, *vast, *pool, *small[500];
static size_t turn;

/* Like domain_key(), without the cost of its checks. */
static void use(struct mm_loopback *domain, const void *addr, size_t len)
{
	struct fid_mr *mr;

	if (fi_mr_reg(domain->domain, addr, len, FI_READ | FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0,
		      0, &mr, NULL) ||
	    fi_close(&mr->fid))
		abort();
}

static void bare_system_call(void)
{
	getppid();
}

static void hit(void)
{
	use(&loopback, cached, LEN);
}

static void hit_among_500(void)
{
	use(&loopback, small[turn++ * 211 % MM_COUNT(small)], 64);
}

static void hit_piece(void)
{
	use(&loopback, cached + turn++ * 520 % 60000, 4096);
}

/* The pool has four times as many buffers as the cache holds. */
static void miss_and_evict(void)
{
	use(&second, pool + turn++ % 4096 * 4096, 4096);
}

static void hit_in_second(void)
{
	use(&second, cached_in_second, LEN);
}

static void hit_file(void)
{
	use(&loopback, file, LEN);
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
		use(&loopback, p, LEN);
	munmap(p, LEN);
}

static void register_unmap(void)
{
	use_buffer(1);
}

static void release_vast(void)
{
	use(&loopback, vast + VAST / 2, LEN);
	madvise(vast, VAST, MADV_DONTNEED);
}

static void release_small(void)
{
	use(&loopback, vast + VAST / 2, LEN);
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
	for (size_t i = 0; i < MM_COUNT(small); i++)
		use(&loopback, small[i] = fresh(PAGE), PAGE);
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
	timing_rate("hit-among-500", hit_among_500, NULL);
	timing_rate("hit-on-a-piece", hit_piece, NULL);
	timing_rate("hit-on-a-shared-buffer", hit, hit);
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
	pool = fresh(4096 * 4096UL);
	timing_rate("miss-and-evict", miss_and_evict, NULL);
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
	timing_rate("hit", hit, NULL);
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
		use(&loopback, area + 2 * PAGE * count, PAGE);
	timing_rate("hit-1k", hit, NULL);
	timing_rate("release-1k", release, NULL);
	timing_rate("release-64KiB", release_small, NULL);
	timing_rate("release-64GiB", release_vast, NULL);
	for (; count < 99500; count++)
		use(&loopback, area + 2 * PAGE * count, PAGE);
	timing_print("all-cached", standin_registrations() - standin_deregistrations() >= 100000);
	timing_rate("hit-100k", hit, NULL);
	timing_rate("release-100k", release, NULL);
	_exit(0);
}

/* Ranges of `crowd.len` bytes, 64 apart, of which the cache holds `crowd.count`. */
static struct {
	char *area;
	size_t count, len, next;
	struct mm_loopback *domain;
} crowd;

static void hit_in_crowd(void)
{
	use(crowd.domain, crowd.area + (crowd.next - 1 - turn++ * 7 % 64) % (2 * crowd.count) * 64,
	    crowd.len);
}

static void miss_in_crowd(void)
{
	use(crowd.domain, crowd.area + crowd.next++ % (2 * crowd.count) * 64, crowd.len);
}

static void time_crowd(const char *name)
{
	char row[64];

	for (size_t i = 0; i < 2 * crowd.count; i++)
		miss_in_crowd();
	snprintf(row, sizeof(row), "miss-%s", name);
	timing_rate(row, miss_in_crowd, NULL);
	snprintf(row, sizeof(row), "hit-%s", name);
	timing_rate(row, hit_in_crowd, NULL);
}

static void begin_crowd(const char *count)
{
	setenv("FI_MR_CACHE_MAX_COUNT", count, 1);
	choose_kind();
	crowd.count = strtoul(count, NULL, 10);
	crowd.area = fresh(2 * crowd.count * 64 + (1 << 20));
	crowd.len = 64;
	domain_open(crowd.domain = &loopback);
}

static pthread_barrier_t all_have_hit;

static void *hit_and_rest(void *unused)
{
	for (int i = 0; i < 128; i++)
		use(crowd.domain,
		    crowd.area + (crowd.next - 1 - (size_t)i % 64) % (2 * crowd.count) * 64,
		    crowd.len);
	pthread_barrier_wait(&all_have_hit);
	return idle(unused);
}

static void *time_last_thread(void *unused)
{
	timing_rate("hit-200-threads", hit_in_crowd, NULL);
	timing_rate("miss-200-threads", miss_in_crowd, NULL);
	return unused;
}

Test(bench, crowds)
{
	static struct mm_loopback others[63];
	pthread_t thread;

	begin_crowd("1024");
	time_crowd("few");
	pthread_barrier_init(&all_have_hit, NULL, 200);
	for (int i = 0; i < 199; i++)
		cr_assert(zero(int, pthread_create(&thread, NULL, hit_and_rest, NULL)));
	pthread_barrier_wait(&all_have_hit);
	cr_assert(zero(int, pthread_create(&thread, NULL, time_last_thread, NULL)));
	pthread_join(thread, NULL);
	for (size_t i = 0; i < MM_COUNT(others); i++) {
		domain_open(crowd.domain = &others[i]);
		for (size_t j = 0; j < 512; j++)
			miss_in_crowd();
	}
	time_crowd("64-domains");
	crowd.len = 1 << 20;
	time_crowd("windows");
	_exit(0);
}

Test(bench, large_cache)
{
	begin_crowd("100000");
	time_crowd("100k");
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
		use(&loopback, area + 2 * PAGE * i, PAGE);
	timing_print("private-dirty-KiB",
		     (double)proc_number("/proc/self/smaps_rollup", "Private_Dirty"));
}
