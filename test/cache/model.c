// SPDX-License-Identifier: BSD-2-Clause
/*
 * Seeded random operations on several threads, against the real cache and an independent record of
 * when each page last changed. The stand-in's keys count up, so a key says when its registration
 * was made: one older than a change of its pages is stale.
 *
 * MEMMON_OPERATIONS and MEMMON_SEED change the run.
 */
#include <stdio.h>
#include <stdlib.h>

#include "domain.h"
#include "process.h"
#include "standin.h"

#define THREADS 3
#define PAGES 48
#define DOMAINS 2
#define HIT_TIMEOUT_MS 10000

struct actor {
	unsigned int seed;
	char *area, *spare;
	uint32_t changed[PAGES]; /* the newest key when each page last changed */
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
	changed(a);
}

/* Without MAP_FIXED, so that only the release itself can be what memmon saw. */
static void refill(struct actor *a)
{
	if (inline_calls)
		map_inline(at(a), len(a), PRIVATE, -1);
	else
		cr_assert(zero(int, mm_map_hole(at(a), len(a))));
	changed(a);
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

	/* A single page, since longer ranges here span mappings. */
	a->count = 1;
	cr_assert(eq(ptr, mremap(at(a), PAGE, PAGE, flags, a->spare), a->spare));
	refill(a);
	do_register(a);
	a->first = below(a, PAGES);
	cr_assert(eq(ptr, mremap(a->spare, PAGE, PAGE, flags, at(a)), at(a)));
	changed(a);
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
	{ do_register, 6600 },	 { do_expect_hit, 400 },  { do_advise, 1500 }, { do_map_over, 500 },
	{ do_report, 500 },	 { do_unmap, 350, true }, { do_import, 10 },   { do_domain, 4 },
	{ do_remap, 134, true }, { do_fork, 2 },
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
