// SPDX-License-Identifier: BSD-2-Clause
/*
 * The same seeded operations, from several threads in several domains, with no cache and with
 * memmon's. Each thread writes down what it can observe, and the two runs must agree: on results,
 * on rights, and on what stays registered. The strict stand-in's record is the witness.
 *
 * MEMMON_OPERATIONS and MEMMON_SEED change the run.
 */
#include <memmon.h>
#include <pthread.h>
#include <stdio.h>

#include "strict.h"

#define THREADS 4
#define DOMAINS 3
#define PAGES 24
#define MAX_PAGES 4
#define SLOTS 3
#define RECENT 32
/* All that can be open fits, with room for the registrations that are under way. */
#define LOCKED_PAGES (THREADS * (SLOTS + 2) * MAX_PAGES)

/* Pages, each with a key that is older than its contents. */
struct area {
	char *pages;
	_Atomic uint32_t changed[PAGES];
};

struct outcome {
	int16_t result;
	uint8_t rights; /* those asked for, and any other remote one if a remote one was */
	uint8_t leftovers; /* closed registrations of freed pages that should be gone by now */
};

struct actor {
	unsigned int seed;
	struct area own;
	struct fid_mr *open[SLOTS];
	struct {
		uint64_t key;
		size_t domain;
	} recent[RECENT]; /* keys of its own area */
	size_t used;
	struct fid_mem_monitor *runtime;
	struct outcome *outcome;
};

struct transcript {
	_Atomic unsigned long lookups;
	uint32_t registrations;
	struct outcome outcomes[];
};

static const struct setup {
	const char *name, *count;
	size_t locked_pages;
} setups[] = {
	{ "roomy", "1024", 1UL << 20 },
	{ "evicting", "6", 1UL << 20 },
	{ "short_of_locked_memory", "1024", LOCKED_PAGES },
};

static struct mm_loopback domains[DOMAINS];
static struct area common, constant;
static struct transcript *transcript;
static size_t steps;
static bool inline_calls;

static size_t below(struct actor *a, size_t limit)
{
	return (size_t)rand_r(&a->seed) % limit;
}

static uint32_t changed(struct area *area, const char *addr, size_t len)
{
	uint32_t newest = 0;

	for (size_t i = (size_t)(addr - area->pages) / PAGE; area->pages + i * PAGE < addr + len;
	     i++)
		newest = (uint32_t)mm_max(newest, mm_read_once(&area->changed[i]));
	return newest;
}

static bool is_open(const struct actor *a, uint64_t key)
{
	for (size_t i = 0; i < SLOTS; i++)
		if (a->open[i] && fi_mr_key(a->open[i]) == key)
			return true;
	return false;
}

/* In one domain, or with DOMAINS, in all; and only within these bytes. */
static uint8_t count_leftovers(struct actor *a, size_t domain, const char *addr, size_t len)
{
	uint8_t count = 0;

	for (size_t i = 0; i < mm_min(a->used, RECENT); i++) {
		uint64_t key = a->recent[i].key;
		const struct standin_region *region = standin_region(key);

		count += (domain == DOMAINS || domain == a->recent[i].domain) &&
			 region->addr < addr + len && addr < region->addr + region->len &&
			 key <= changed(&a->own, region->addr, region->len) && !is_open(a, key) &&
			 is_registered(key);
	}
	return count;
}

static void close_slot(struct actor *a, size_t slot)
{
	if (!a->open[slot])
		return;
	cr_assert(is_registered(fi_mr_key(a->open[slot])), "an open registration was taken away");
	close_mr(a->open[slot]);
	a->open[slot] = NULL;
}

static void do_close(struct actor *a)
{
	close_slot(a, below(a, SLOTS));
}

static uint64_t random_access(struct actor *a)
{
	static const uint64_t accesses[] = { FI_SEND,	     FI_READ,	      FI_REMOTE_READ,
					     FI_REMOTE_READ, FI_REMOTE_WRITE, ALL_ACCESS };

	return accesses[below(a, MM_COUNT(accesses))];
}

static void do_register(struct actor *a)
{
	struct area *areas[] = { &a->own, &a->own, &common, &common, &constant };
	struct area *area = areas[below(a, MM_COUNT(areas))];
	size_t slot = below(a, SLOTS), domain = below(a, DOMAINS), pages = 1 + below(a, MAX_PAGES);
	size_t first = below(a, PAGES - pages + 1), skip = below(a, 2) * 100;
	struct iovec iov = { area->pages + first * PAGE + skip, pages * PAGE - skip };
	uint32_t stale = changed(area, iov.iov_base, iov.iov_len);
	void *context = below(a, 4) ? NULL : a;
	uint64_t access = random_access(a), key;
	unsigned int asked = rights_of(access);
	const struct standin_region *region;

	close_slot(a, slot);
	a->outcome->result = (int16_t)fi_mr_regv(domains[domain].domain, &iov, 1, access, 0, 0, 0,
						 &a->open[slot], context);
	if (a->outcome->result)
		return;
	key = fi_mr_key(a->open[slot]);
	region = standin_region(key);
	cr_assert(gt(u64, key, stale), "a stale key");
	cr_assert(eq(ptr, a->open[slot]->fid.context, context));
	cr_assert(region->addr <= (char *)iov.iov_base &&
		  region->addr + region->len >= (char *)iov.iov_base + iov.iov_len);
	a->outcome->rights =
		(uint8_t)(region->access & (asked & REMOTE_RIGHTS ? asked | REMOTE_RIGHTS : asked));
	/* Only a lookup that asks the kernel learns at once of an inline call. */
	if (!inline_calls || area != &constant)
		a->outcome->leftovers = count_leftovers(a, domain, a->own.pages, PAGES * PAGE);
	if (area == &a->own) {
		a->recent[a->used % RECENT].key = key;
		a->recent[a->used++ % RECENT].domain = domain;
	}
	atomic_fetch_add_explicit(&transcript->lookups, 1, memory_order_relaxed);
}

static void do_register_wrongly(struct actor *a)
{
	const struct iovec iov[] = { { a->own.pages, PAGE }, { NULL, PAGE }, { a, SIZE_MAX } };
	size_t which = below(a, MM_COUNT(iov));
	struct fid_mr *mr;

	a->outcome->result = (int16_t)fi_mr_regv(domains[below(a, DOMAINS)].domain, &iov[which],
						 which ? 1 : 2, ALL_ACCESS, 0, 0, 0, &mr, NULL);
	cr_assert(lt(int, a->outcome->result, 0));
}

/* Any thread may change a page of the common area, so the newest note must stay. */
static void note_change(struct area *area, size_t page, uint32_t before)
{
	uint32_t noted = area->changed[page];

	while (noted < before &&
	       !atomic_compare_exchange_weak(&area->changed[page], &noted, before))
		;
}

static void do_discard(struct actor *a)
{
	struct area *area = below(a, 4) ? &a->own : &common;
	uint32_t before = standin_registrations();
	size_t page = below(a, PAGES);

	if (below(a, 2) && inline_calls)
		discard_inline(area->pages + page * PAGE, PAGE);
	else
		cr_assert(zero(int, madvise(area->pages + page * PAGE, PAGE, MADV_DONTNEED)));
	note_change(area, page, before);
}

static void do_flush(struct actor *a)
{
	uint32_t before = standin_registrations();
	size_t page = below(a, PAGES);

	a->outcome->result = (int16_t)memmon_flush(a->own.pages + page * PAGE, PAGE);
	note_change(&a->own, page, before);
	a->outcome->leftovers = count_leftovers(a, DOMAINS, a->own.pages + page * PAGE, PAGE);
}

/* AddressSanitizer objects if this runs after the runtime has been closed and freed. */
static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	return monitor->fid.fclass == FI_CLASS_MEM_MONITOR;
}

static void do_import(struct actor *a)
{
	static struct fi_ops_mem_monitor ops = { sizeof(ops), .valid = valid };

	if (a->runtime) {
		cr_assert(zero(int, fi_close(&a->runtime->fid)));
		free(a->runtime);
		a->runtime = NULL;
		return;
	}
	a->runtime = calloc(1, sizeof(*a->runtime));
	*a->runtime = (struct fid_mem_monitor){ { FI_CLASS_MEM_MONITOR }, &ops };
	cr_assert(zero(int, import_monitor(a->runtime, 0)));
}

static const struct operation {
	void (*run)(struct actor *a);
	size_t weight;
} operations[] = {
	{ do_register, 8000 }, { do_close, 1500 }, { do_discard, 420 },
	{ do_flush, 50 },      { do_import, 5 },   { do_register_wrongly, 25 },
};

#define TOTAL_WEIGHT 10000

static void *act(void *arg)
{
	struct actor *a = arg;

	for (size_t step = 0; step < steps; step++, a->outcome++) {
		const struct operation *operation = operations;

		for (size_t roll = below(a, TOTAL_WEIGHT); roll >= operation->weight; operation++)
			roll -= operation->weight;
		operation->run(a);
	}
	for (size_t slot = 0; slot < SLOTS; slot++)
		close_slot(a, slot);
	if (a->runtime)
		do_import(a);
	return NULL;
}

static void run(const void *arg)
{
	const struct variant *variant = arg;
	static struct actor actors[THREADS];
	pthread_t threads[THREADS];

	standin_be_strict(setups[variant->row].locked_pages * PAGE);
	common.pages = fresh(PAGES * PAGE);
	constant.pages = fresh(PAGES * PAGE);
	cr_assert(zero(int, mprotect(constant.pages, PAGES * PAGE, PROT_READ)));
	for (size_t i = 0; i < DOMAINS; i++)
		domain_open(&domains[i]);
	for (size_t i = 0; i < THREADS; i++) {
		actors[i].seed = (unsigned int)(cases_scale("MEMMON_SEED", 1) * THREADS + i);
		actors[i].own.pages = fresh(PAGES * PAGE);
		actors[i].outcome = transcript->outcomes + i * steps;
		cr_assert(zero(int, pthread_create(&threads[i], NULL, act, &actors[i])));
	}
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
	cr_assert(le(ulong, count_registered(), DOMAINS * cases_scale("FI_MR_CACHE_MAX_COUNT", 0)));
#ifdef ALWAYS_PLAIN
	cr_assert(not(has_thread("memmon-uffd")));
#endif
	for (size_t i = 0; i < DOMAINS; i++)
		mm_loopback_close(&domains[i]);
	cr_assert(zero(u32, count_registered()));
	transcript->registrations = standin_registrations();
}

static struct transcript *run_with(const struct variant *variant, const char *count)
{
	transcript = mmap(NULL, sizeof(*transcript) + THREADS * steps * sizeof(struct outcome), RW,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	cr_assert(ne(ptr, transcript, MAP_FAILED));
	setenv("FI_MR_CACHE_MAX_COUNT", count, 1);
	cr_assert(zero(int, cases_fork(run, variant)));
	return transcript;
}

static const struct variant kinds[] = {
	{ "auto" },
#ifndef ALWAYS_PLAIN
	{ "auto", .bypassing = true },
#endif
};

ParameterizedTestParameters(parity, as_with_no_cache)
{
	for (size_t i = 0; i < MM_COUNT(kinds) * MM_COUNT(setups); i++)
		variant_add(&kinds[i / MM_COUNT(setups)], i % MM_COUNT(setups),
			    setups[i % MM_COUNT(setups)].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, parity, as_with_no_cache)
{
	struct transcript *off, *on;

	variant_apply(variant);
	inline_calls = variant->bypassing;
	steps = cases_scale("MEMMON_OPERATIONS", 200000) / THREADS;
	off = run_with(variant, "0");
	on = run_with(variant, setups[variant->row].count);
	for (size_t i = 0; i < THREADS * steps; i++) {
		struct outcome a = off->outcomes[i], b = on->outcomes[i];

		cr_assert(
			zero(int, memcmp(&a, &b, sizeof(a))),
			"thread %zu, step %zu: result %d, rights %#x, %d left over; with no cache "
			"%d, %#x, %d",
			i / steps, i % steps, b.result, b.rights, b.leftovers, a.result, a.rights,
			a.leftovers);
	}
	printf("# %s: %u registrations for %lu lookups\n", variant->name, on->registrations,
	       on->lookups);
	cr_assert(eq(ulong, off->registrations, off->lookups));
	cr_assert(
		lt(ulong, on->registrations, on->lookups - on->lookups / (variant->row ? 200 : 4)));
}
