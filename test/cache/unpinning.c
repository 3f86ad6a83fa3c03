// SPDX-License-Identifier: BSD-2-Clause
/* When freed and unused buffers are deregistered; on the stand-in. */
#include <memmon.h>
#include <pthread.h>

#include "strict.h"

static struct mm_loopback domains[2];
static char *buffer;

static void begin(const struct variant *variant, size_t limit)
{
	if (variant)
		variant_apply(variant);
	standin_be_strict(limit ?: SIZE_MAX / 2);
	buffer = fresh(LEN);
	domain_open(&domains[0]);
	domain_open(&domains[1]);
}

static void await_deregistration(uint64_t key)
{
	while (is_registered(key))
		usleep(1000);
}

/* Inline where the process is bypassing, so that only the kernel tells of it. */
static bool inline_calls;

static void discard(void)
{
	if (inline_calls)
		discard_inline(buffer, LEN);
	else
		cr_assert(zero(int, madvise(buffer, LEN, MADV_DONTNEED)));
}

VARIANTS(unpinning, before_the_next_hit_or_miss_returns, both_kinds)
ParameterizedTest(struct variant *variant, unpinning, before_the_next_hit_or_miss_returns)
{
	char *other = fresh(200 * PAGE);

	begin(variant, 0);
	inline_calls = variant->bypassing;
	for (size_t round = 0; round < 400; round++) {
		uint64_t key = domain_key(domains, buffer, LEN);

		discard();
		domain_key(domains, other + round / 2 * PAGE, PAGE);
		cr_assert(not(is_registered(key)));
	}
}

VARIANTS(unpinning, in_an_idle_domain, both_kinds)
ParameterizedTest(struct variant *variant, unpinning, in_an_idle_domain)
{
	uint64_t key;

	begin(variant, 0);
	inline_calls = variant->bypassing;
	key = domain_key(domains, buffer, LEN);
	cr_assert(is_registered(key));
	discard();
	await_deregistration(key);
}

/* glibc would put the arena of a thread's first free() there. */
Test(unpinning, memmons_thread_maps_nothing_into_the_hole)
{
	const size_t len = 256UL << 20;
	char *p;
	uint64_t key;

	need_no_sanitizer();
	begin(NULL, 0);
	p = mmap(NULL, len, RW, PRIVATE | MAP_NORESERVE, -1, 0);
	key = domain_key(domains, p, PAGE);
	cr_assert(zero(int, munmap(p, len)));
	await_deregistration(key);
	usleep(10000);
	cr_assert(zero(int, mm_map_hole(p, len)));
}

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool forking;

static void lock_pool(void)
{
	forking = true;
	pthread_mutex_lock(&pool_lock);
}

static void ignore(void *context, const void *addr, size_t len)
{
}

static void *fork_once(void *unused)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	cr_assert(zero(int, wait_for(child)));
	return unused;
}

Test(unpinning, flush_under_a_lock_that_a_fork_waits_for)
{
	struct memmon_watch *watch;
	struct memmon *client;
	pthread_t thread;

	cr_assert(zero(int, pthread_atfork(lock_pool, NULL, NULL)));
	begin(NULL, 0);
	cr_assert(zero(int,
		       memmon_open(&(struct memmon_attr){ sizeof(struct memmon_attr), 0, ignore },
				   &client)));
	cr_assert(zero(int, memmon_watch(client, buffer, LEN, &watch)));
	pthread_mutex_lock(&pool_lock);
	cr_assert(zero(int, pthread_create(&thread, NULL, fork_once, NULL)));
	while (!forking)
		usleep(100);
	cr_assert(zero(int, memmon_flush(buffer, LEN)));
	pthread_mutex_unlock(&pool_lock);
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

Test(unpinning, an_open_registration_goes_when_it_is_closed)
{
	struct fid_mr *mr;

	begin(NULL, 0);
	mr = open_mr(domains, buffer, LEN, ALL_ACCESS);
	discard();
	cr_assert(zero(int, memmon_flush(buffer, LEN)));
	cr_assert(ne(u64, domain_key(domains, buffer, LEN), fi_mr_key(mr)));
	cr_assert(is_registered(fi_mr_key(mr)));
	cr_assert(not(is_registered(close_mr(mr))));
}

static void discard_once(void)
{
	standin_while_pinning = NULL;
	discard();
}

VARIANTS(unpinning, a_release_while_pinning_is_seen, both_kinds)
ParameterizedTest(struct variant *variant, unpinning, a_release_while_pinning_is_seen)
{
	uint64_t key;

	begin(variant, 0);
	inline_calls = variant->bypassing;
	standin_while_pinning = discard_once;
	key = domain_key(domains, buffer, LEN);
	cr_assert(ne(u64, domain_key(domains, buffer, LEN), key));
}

static void flush_once(void)
{
	standin_while_pinning = NULL;
	cr_assert(zero(int, memmon_flush(buffer, LEN)));
}

Test(unpinning, a_callback_while_pinning_is_not_lost)
{
	begin(NULL, 0);
	standin_while_pinning = flush_once;
	cr_assert(not(is_registered(domain_key(domains, buffer, LEN))));
}

static _Atomic bool unpinning;

static void take_long(void)
{
	unpinning = true;
	usleep(50000);
}

Test(unpinning, flush_waits_for_every_domain)
{
	uint64_t keys[2], kept;

	begin(NULL, 0);
	kept = domain_key(domains, fresh(LEN), LEN);
	for (size_t i = 0; i < 2; i++)
		keys[i] = domain_key(&domains[i], buffer, LEN);
	standin_while_unpinning = take_long;
	cr_assert(zero(int, memmon_flush(buffer + LEN - 1, 1)));
	cr_assert(not(is_registered(keys[0]) || is_registered(keys[1])));
	cr_assert(is_registered(kept));
}

Test(unpinning, a_lookup_waits_for_memmons_thread)
{
	char *other = fresh(PAGE);
	uint64_t key;

	begin(NULL, 0);
	domain_key(domains, other, PAGE);
	key = domain_key(domains, buffer, LEN);
	standin_while_unpinning = take_long;
	discard();
	while (!unpinning)
		usleep(100);
	domain_key(domains, other, PAGE);
	cr_assert(not(is_registered(key)));
}

static void *miss(void *unused)
{
	domain_key(domains, fresh(PAGE), PAGE);
	return unused;
}

Test(unpinning, flush_waits_for_another_threads_eviction)
{
	pthread_t thread;
	uint64_t key;

	setenv("FI_MR_CACHE_MAX_COUNT", "1", 1);
	begin(NULL, 0);
	key = domain_key(domains, buffer, LEN);
	standin_while_unpinning = take_long;
	cr_assert(zero(int, pthread_create(&thread, NULL, miss, NULL)));
	while (!unpinning)
		usleep(100);
	cr_assert(zero(int, memmon_flush(buffer, LEN)));
	cr_assert(not(is_registered(key)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

static _Atomic bool pinning, other_is_done, overlapped;

static bool is_racy(void)
{
	return fi_version() >= FI_VERSION(2, 6);
}

static void give_the_other_time(void)
{
	standin_while_pinning = NULL;
	pinning = true;
	for (int naps = 0; !other_is_done && (naps < 200 || !is_racy()); naps++)
		usleep(1000);
	overlapped = other_is_done;
}

ParameterizedTestParameters(unpinning, a_racy_libfabrics_miss_runs_alone)
{
	variant_add(NULL, 0, "beside_a_miss");
	variant_add(NULL, 1, "beside_notify");
	return variants_added();
}

ParameterizedTest(struct variant *variant, unpinning, a_racy_libfabrics_miss_runs_alone)
{
	pthread_t thread;

	setenv("FI_MEMMON_CACHE", "provider", 1);
	begin(NULL, 0);
	domain_key(domains, buffer, LEN);
	standin_while_pinning = give_the_other_time;
	cr_assert(zero(int, pthread_create(&thread, NULL, miss, NULL)));
	while (!pinning)
		usleep(100);
	if (variant->row)
		cr_assert(zero(int, memmon_flush(buffer, LEN)));
	else
		miss(NULL);
	other_is_done = true;
	cr_assert(zero(int, pthread_join(thread, NULL)));
	cr_assert(eq(int, overlapped, !is_racy()));
}

Test(unpinning, locked_memory_comes_from_stale_entries_first)
{
	uint64_t unused;

	begin(NULL, 2 * LEN);
	unused = domain_key(&domains[1], fresh(LEN), LEN);
	domain_key(&domains[1], buffer, LEN);
	discard();
	cr_assert(is_registered(domain_key(domains, fresh(LEN), LEN)));
	cr_assert(is_registered(unused));
}

Test(unpinning, locked_memory_comes_from_as_few_unused_entries_as_will_do)
{
	begin(NULL, 4 * LEN);
	for (int i = 0; i < 4; i++)
		domain_key(&domains[1], fresh(LEN), LEN);
	domain_key(domains, buffer, LEN);
	cr_assert(eq(u32, count_registered(), 4));
	domain_key(domains, fresh(4 * LEN), 4 * LEN);
	cr_assert(eq(u32, count_registered(), 1));
}

Test(unpinning, locked_memory_does_not_come_from_open_registrations)
{
	struct fid_mr *mr;
	uint64_t key;

	begin(NULL, LEN);
	mr = open_mr(&domains[1], buffer, LEN, ALL_ACCESS);
	cr_assert(eq(int, mm_loopback_key(domains, fresh(PAGE), PAGE, &key), -FI_ENOMEM));
	cr_assert(is_registered(close_mr(mr)));
	cr_assert(zero(int, mm_loopback_key(domains, fresh(PAGE), PAGE, &key)));
}
