// SPDX-License-Identifier: BSD-2-Clause
/*
 * Seeded random operations on several threads, against the real cache and an independent record of
 * when each page last changed. The stand-in's keys count up, so a key says when its registration
 * was made: one older than a change of its pages is stale. Each thread also maps a file, which a
 * second process punches, truncates and stores into.
 *
 * MEMMON_OPERATIONS and MEMMON_SEED change the run.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "domain.h"
#include "process.h"
#include "standin.h"

#define THREADS 3
#define PAGES 48
#define DOMAINS 2
#define HIT_TIMEOUT_MS 10000

/* What a page maps: MAP_SHARED or MAP_PRIVATE and a page of the file, or 0 for other memory. */
struct backing {
	int flags;
	size_t page;
};

/* For the second process. A truncation cuts the file at `first`, and restores its size. */
struct order {
	enum { PUNCH, REMOVE, TRUNCATE, STORE } action;
	size_t first, count;
};

struct actor {
	unsigned int seed;
	char *area, *spare;
	uint32_t changed[PAGES]; /* the newest key when each page last changed */
	struct backing backing[PAGES];
	int file, peer; /* a socket to the second process */
	struct mm_loopback own; /* opened and closed */
	struct fid_mem_monitor runtime;
	bool imported;
	size_t first, count; /* the pages of the current operation */
};

static struct mm_loopback shared[DOMAINS];
static bool inline_calls;
static _Atomic unsigned long registrations, hits, stale_hits;

/* Held for writing while there is a hole, which another thread's mmap() could take. */
static pthread_rwlock_t address_space = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static size_t below(struct actor *a, size_t limit)
{
	return (size_t)rand_r(&a->seed) % limit;
}

static char *at(const struct actor *a)
{
	return a->area + a->first * PAGE;
}

static size_t len(const struct actor *a)
{
	return a->count * PAGE;
}

static void changed(struct actor *a)
{
	for (size_t i = 0; i < a->count; i++)
		a->changed[a->first + i] = standin_registrations();
}

static void mapped(struct actor *a, struct backing first)
{
	for (size_t i = 0; i < a->count; i++)
		a->backing[a->first + i] = (struct backing){ first.flags, first.page + i };
	changed(a);
}

static uint64_t check_key(struct actor *a, struct mm_loopback *loopback, size_t skip)
{
	uint32_t before = standin_registrations();
	uint64_t key = domain_key(loopback, at(a) + skip, len(a) - skip);

	for (size_t i = 0; i < a->count; i++)
		stale_hits += key <= a->changed[a->first + i];
	registrations++;
	hits += key <= before;
	return key;
}

static struct mm_loopback *some_domain(struct actor *a)
{
	size_t which = below(a, DOMAINS + !!a->own.domain);

	return which < DOMAINS ? &shared[which] : &a->own;
}

static void do_register(struct actor *a)
{
	check_key(a, some_domain(a), below(a, 2) * 100);
}

/* A buffer that stays put must come to hit, whatever the others do meanwhile. */
static void do_expect_hit(struct actor *a)
{
	struct mm_loopback *loopback = some_domain(a);
	uint64_t last = 0, key;

	/* As pinning would, which the stand-in leaves out. */
	for (size_t i = 0; i < a->count; i++)
		(void)*(volatile char *)(at(a) + i * PAGE);
	for (int tries = 0; (key = check_key(a, loopback, 0)) != last; last = key) {
		if (++tries > HIT_TIMEOUT_MS)
			cr_fatal("no hit where one is due");
		if (tries > 2)
			usleep(1000);
	}
}

static void map_at(char *p, size_t size, int flags)
{
	cr_assert(eq(ptr, mmap(p, size, RW, flags | MAP_ANONYMOUS | MAP_FIXED, -1, 0), p));
}

static void do_advise(struct actor *a)
{
	if (inline_calls && below(a, 2))
		discard_inline(at(a), len(a));
	else
		cr_assert(zero(int, madvise(at(a), len(a), MADV_DONTNEED)));
	changed(a);
}

static void do_map_over(struct actor *a)
{
	map_at(at(a), len(a), below(a, 8) ? MAP_PRIVATE : MAP_SHARED);
	mapped(a, (struct backing){ 0 });
}

static void do_map_file(struct actor *a)
{
	struct backing first = { below(a, 3) ? MAP_SHARED : MAP_PRIVATE,
				 below(a, PAGES - a->count + 1) };

	cr_assert(eq(ptr,
		     mmap(at(a), len(a), RW, first.flags | MAP_FIXED, a->file,
			  (off_t)(first.page * PAGE)),
		     at(a)));
	mapped(a, first);
}

static bool obey(int file, char *pages, struct order order)
{
	off_t start = (off_t)(order.first * PAGE), size = (off_t)(order.count * PAGE);

	switch (order.action) {
	case PUNCH:
		return !fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, size);
	case REMOVE:
		return !madvise(pages + start, (size_t)size, MADV_REMOVE);
	case TRUNCATE:
		return !ftruncate(file, start) && !ftruncate(file, (off_t)(PAGES * PAGE));
	default:
		return memset(pages + start, 1, (size_t)size);
	}
}

static void start_peer(struct actor *a, bool memfd)
{
	struct order order;
	int ends[2];
	char *pages;

	a->file = memfd ? memfd_create("model", 0) : open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
	cr_assert(zero(int, ftruncate(a->file, (off_t)(PAGES * PAGE))));
	cr_assert(zero(int, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends)));
	a->peer = ends[0];
	if (fork()) {
		close(ends[1]);
		return;
	}
	close(a->peer);
	pages = mmap(NULL, PAGES * PAGE, RW, MAP_SHARED, a->file, 0);
	while (read(ends[1], &order, sizeof(order)) > 0 && obey(a->file, pages, order) &&
	       write(ends[1], &order, sizeof(order)) > 0)
		;
	_exit(0);
}

static void give_order(struct actor *a, struct order order)
{
	cr_assert(gt(long, write(a->peer, &order, sizeof(order)), 0));
	cr_assert(gt(long, read(a->peer, &order, sizeof(order)), 0));
}

/* A hole leaves a private mapping the copies that registering it has made. */
static void do_change_file(struct actor *a)
{
	struct order order = { below(a, 4) ? (below(a, 2) ? PUNCH : REMOVE) : TRUNCATE, a->first,
			       a->count };

	give_order(a, order);
	for (size_t i = 0; i < PAGES; i++) {
		const struct backing *backing = &a->backing[i];

		if (backing->flags && backing->page >= order.first &&
		    (order.action == TRUNCATE ||
		     (backing->flags == MAP_SHARED && backing->page < order.first + order.count)))
			a->changed[i] = standin_registrations();
	}
}

static void do_store(struct actor *a)
{
	give_order(a, (struct order){ STORE, a->first, a->count });
}

/* Without MAP_FIXED, so that only the release itself can be what memmon saw. */
static void refill(struct actor *a)
{
	if (inline_calls)
		map_inline(at(a), len(a), PRIVATE, -1);
	else
		cr_assert(zero(int, mm_map_hole(at(a), len(a))));
	mapped(a, (struct backing){ 0 });
}

static void do_unmap(struct actor *a)
{
	size_t how = below(a, inline_calls ? 3 : 2);

	if (how == 0)
		cr_assert(zero(int, munmap(at(a), len(a))));
	else if (how == 1)
		cr_assert(zero(long, syscall(SYS_munmap, at(a), len(a))));
	else
		cr_assert(zero(long, syscall_inline(SYS_munmap, at(a), len(a), 0)));
	refill(a);
}

static void do_remap(struct actor *a)
{
	const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
	struct backing moved = a->backing[a->first];

	/* A single page, since longer ranges here span mappings. */
	a->count = 1;
	cr_assert(eq(ptr, mremap(at(a), PAGE, PAGE, flags, a->spare), a->spare));
	refill(a);
	do_register(a);
	a->first = below(a, PAGES);
	cr_assert(eq(ptr, mremap(a->spare, PAGE, PAGE, flags, at(a)), at(a)));
	mapped(a, moved);
	map_at(a->spare, PAGE, MAP_PRIVATE);
}

static void do_report(struct actor *a)
{
	if (!a->imported)
		return;
	a->runtime.import_ops->notify(&a->runtime, at(a), len(a));
	changed(a);
}

static void do_import(struct actor *a)
{
	static struct fi_ops_mem_monitor ops = { sizeof(ops) };

	a->imported = !a->imported;
	a->runtime.fid.fclass = FI_CLASS_MEM_MONITOR;
	a->runtime.export_ops = &ops;
	cr_assert(zero(int,
		       a->imported ? import_monitor(&a->runtime, 0) : fi_close(&a->runtime.fid)));
}

static void do_domain(struct actor *a)
{
	if (a->own.domain)
		mm_loopback_close(&a->own);
	else
		domain_open(&a->own);
}

static void do_fork(struct actor *a)
{
	pid_t child = fork();

	if (!child)
		_exit(munmap(at(a), len(a)));
	cr_assert(zero(int, wait_for(child)));
}

static const struct operation {
	void (*run)(struct actor *a);
	size_t weight;
	bool makes_hole;
} operations[] = {
	{ do_register, 5900 }, { do_map_file, 300 },   { do_change_file, 300 },
	{ do_store, 100 },     { do_expect_hit, 400 }, { do_advise, 1500 },
	{ do_map_over, 500 },  { do_report, 500 },     { do_unmap, 350, true },
	{ do_import, 10 },     { do_domain, 4 },       { do_remap, 134, true },
	{ do_fork, 2 },
};

#define TOTAL_WEIGHT 10000

static void *act(void *arg)
{
	unsigned long count = cases_scale("MEMMON_OPERATIONS", 60000) / THREADS;
	struct actor *a = arg;

	while (count-- && !stale_hits) {
		const struct operation *operation = operations;

		for (size_t roll = below(a, TOTAL_WEIGHT); roll >= operation->weight; operation++)
			roll -= operation->weight;
		/* Few distinct ranges, so that they recur, overlap and are shared by domains. */
		a->count = 1 + below(a, 3);
		a->first = below(a, PAGES - a->count + 1);
		if (operation->makes_hole)
			pthread_rwlock_wrlock(&address_space);
		else
			pthread_rwlock_rdlock(&address_space);
		operation->run(a);
		pthread_rwlock_unlock(&address_space);
	}
	if (a->imported)
		do_import(a);
	mm_loopback_close(&a->own);
	return NULL;
}

static void run(const struct variant *variant)
{
	static struct actor actors[THREADS];
	pthread_t threads[THREADS];

	variant_apply(variant);
	inline_calls = variant->bypassing;
	for (size_t i = 0; i < THREADS; i++)
		start_peer(&actors[i], i % 2);
	for (size_t i = 0; i < DOMAINS; i++)
		domain_open(&shared[i]);
	for (size_t i = 0; i < THREADS; i++) {
		actors[i].seed = (unsigned int)(cases_scale("MEMMON_SEED", 1) * THREADS + i);
		actors[i].area = fresh(PAGES * PAGE);
		actors[i].spare = fresh(PAGE);
	}
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_create(&threads[i], NULL, act, &actors[i])));
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
	printf("# %s: %lu of %lu registrations hit\n", variant->sources, hits, registrations);
	if (!stale_hits)
		cr_assert(gt(ulong, hits, registrations / 20));
}

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .bypassing = true },
	{ "userfaultfd,import", .bypassing = true },
	{ "memhooks,import" },
};

VARIANTS(model, never_stale, setups)
ParameterizedTest(struct variant *variant, model, never_stale)
{
	if (variant->bypassing)
		need_userfaultfd_on_shared();
	if (strstr(variant->sources, "memhooks"))
		need_hooks();
	run(variant);
	variant_check_kind(variant);
	cr_assert(zero(ulong, stale_hits));
}

/* With the source for inline calls taken away, the model must object. */
Test(model, finds_a_missing_source)
{
	need_hooks();
	run(&(struct variant){ "memhooks,import", .bypassing = true });
	cr_assert(gt(ulong, stale_hits, 0));
}
