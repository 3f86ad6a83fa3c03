// SPDX-License-Identifier: BSD-2-Clause
/* How many registrations a program makes and keeps, counted on the stand-in. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "domain.h"
#include "process.h"
#include "standin.h"

#define ROUNDS 2000
#define USES 8

static struct mm_loopback domains[32];
static _Atomic bool done;

static void open_domains(const struct variant *variant, size_t count)
{
	variant_apply(variant);
	for (size_t i = 0; i < count; i++)
		domain_open(&domains[i]);
}

static void check_at_most(double allowed, size_t ideal)
{
	printf("# %.2f times the ideal\n", standin_registrations() / (double)ideal);
	cr_assert(ge(sz, standin_registrations(), ideal));
	cr_assert(le(sz, standin_registrations(), (size_t)(allowed * (double)ideal)));
}

VARIANTS(registrations, many_domains_keep_their_buffers, both_kinds)
ParameterizedTest(struct variant *variant, registrations, many_domains_keep_their_buffers)
{
	const size_t buffers = MM_COUNT(domains) * 1000;
	char *p = mm_map_fenced(buffers * 64);

	open_domains(variant, MM_COUNT(domains));
	for (int lap = 0; lap < 3; lap++, usleep(40000))
		for (size_t i = 0; i < buffers; i++)
			domain_key(&domains[i % MM_COUNT(domains)], p + i * 64, 64);
	check_at_most(1, buffers);
}

/* The stand-in is no efa device, so the test plays the cache whose limit efa has raised. */
Test(registrations, a_cache_as_large_as_efas)
{
	const size_t buffers = 20000;
	char *p = mm_map_fenced(buffers * 64);
	struct fid_mem_monitor *plugin;

	setenv("FI_EFA_MR_MAX_CACHED_COUNT", "20000", 1);
	plugin = domain_open_with_plugin(domains);
	for (size_t i = 0; i < buffers; i++)
		cr_assert(zero(int, plugin->export_ops->subscribe(plugin, p + i * 64, 64)));
	usleep(40000);
	for (size_t i = 0; i < buffers; i++)
		cr_assert(plugin->export_ops->valid(plugin, p + i * 64, 64));
}

VARIANTS(registrations, one_address_with_varying_lengths, both_kinds)
ParameterizedTest(struct variant *variant, registrations, one_address_with_varying_lengths)
{
	char *p = fresh(LEN);
	unsigned int seed = 1;

	open_domains(variant, 1);
	for (int round = 0; round < ROUNDS; round++) {
		size_t len = (1 + (size_t)rand_r(&seed) % 16) * PAGE;

		/* mmap() reuses a hole from its end, and malloc() from its start. */
		for (int use = 0; use < USES; use++)
			domain_key(domains, round % 512 < 256 ? p : p + LEN - len, len);
		replace(p, LEN);
	}
	check_at_most(1.05, ROUNDS);
}

VARIANTS(registrations, two_domains_at_a_reused_address, both_kinds)
ParameterizedTest(struct variant *variant, registrations, two_domains_at_a_reused_address)
{
	char *p = fresh(LEN);

	need_no_sanitizer();
	open_domains(variant, 2);
	for (int round = 0; round < ROUNDS; round++) {
		for (int use = 0; use < 2 * USES; use++)
			domain_key(&domains[round % 2 ? use % 2 : use / USES], p, LEN);
		replace(p, LEN);
	}
	check_at_most(1.01, 2 * ROUNDS);
}

#define RACERS 4

static struct {
	pthread_barrier_t barrier;
	char *buffer;
	uint32_t newest_stale_key;
	_Atomic unsigned long uses;
} race;

static void *use_in_most_rounds(void *domain)
{
	unsigned int seed = (unsigned int)(uintptr_t)domain;

	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&race.barrier);
		for (int use = rand_r(&seed) % 3 ? 0 : USES; use < USES; use++, race.uses++)
			cr_assert(gt(u64, domain_key(domain, race.buffer, LEN),
				     race.newest_stale_key));
		if (pthread_barrier_wait(&race.barrier)) {
			replace(race.buffer, LEN);
			race.newest_stale_key = standin_registrations();
		}
	}
	return NULL;
}

VARIANTS(registrations, threads_domains_race_for_a_reused_address, both_kinds)
ParameterizedTest(struct variant *variant, registrations, threads_domains_race_for_a_reused_address)
{
	pthread_t threads[RACERS];

	open_domains(variant, RACERS);
	race.buffer = fresh(LEN);
	cr_assert(zero(int, pthread_barrier_init(&race.barrier, NULL, RACERS)));
	for (size_t i = 0; i < RACERS; i++)
		cr_assert(zero(int,
			       pthread_create(&threads[i], NULL, use_in_most_rounds, &domains[i])));
	for (size_t i = 0; i < RACERS; i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
	printf("# %u registrations for %lu uses\n", standin_registrations(), race.uses);
	cr_assert(lt(u64, standin_registrations(), race.uses / 4));
}

static char *register_buffers(struct mm_loopback *domain, size_t count)
{
	char *p = fresh(count * PAGE);

	for (size_t i = 0; i < count; i++)
		domain_key(domain, p + i * PAGE, PAGE);
	return p;
}

/* Hits alone must get every freed buffer deregistered, at the cost of no registration. */
static void hit_until_unpinned(char *kept, uint32_t count)
{
	uint32_t before = standin_registrations();

	while (standin_deregistrations() < count) {
		domain_key(domains, kept, LEN);
		usleep(1000);
	}
	cr_assert(eq(u32, standin_registrations(), before));
}

static void *unmap_500(void *p)
{
	cr_assert(zero(int, munmap(p, 500 * PAGE)));
	return NULL;
}

VARIANTS(registrations, buffers_that_another_thread_frees_are_unpinned, both_kinds)
ParameterizedTest(struct variant *variant, registrations,
		  buffers_that_another_thread_frees_are_unpinned)
{
	pthread_t thread;
	char *kept, *p;

	open_domains(variant, 1);
	kept = domain_cached_buffer(domains);
	p = register_buffers(domains, 500);
	cr_assert(zero(int, pthread_create(&thread, NULL, unmap_500, p)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
	hit_until_unpinned(kept, 500);
}

static char *_Atomic shared;

static void *use_shared_buffers(void *p)
{
	char *own = domain_cached_buffer(&domains[1]);

	for (size_t i = 0; i < 500; i++)
		domain_key(&domains[1], (char *)p + i * PAGE, PAGE);
	for (shared = p; !done; usleep(500))
		domain_key(&domains[1], own, LEN);
	return NULL;
}

VARIANTS(registrations, buffers_in_two_threads_domains_are_unpinned, both_kinds)
ParameterizedTest(struct variant *variant, registrations,
		  buffers_in_two_threads_domains_are_unpinned)
{
	pthread_t thread;
	char *kept;

	open_domains(variant, 2);
	kept = domain_cached_buffer(domains);
	cr_assert(zero(int, pthread_create(&thread, NULL, use_shared_buffers,
					   register_buffers(domains, 500))));
	while (!shared)
		usleep(1000);
	unmap_500(shared);
	hit_until_unpinned(kept, 1000);
	done = true;
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

static void *register_and_compute(void *unused)
{
	shared = domain_cached_buffer(&domains[1]);
	while (!done)
		;
	return unused;
}

VARIANTS(registrations, buffers_are_unpinned_beside_a_busy_thread, both_kinds)
ParameterizedTest(struct variant *variant, registrations, buffers_are_unpinned_beside_a_busy_thread)
{
	pthread_t thread;
	char *kept, *p;

	open_domains(variant, 2);
	kept = domain_cached_buffer(domains);
	p = register_buffers(domains, 500);
	cr_assert(zero(int, pthread_create(&thread, NULL, register_and_compute, NULL)));
	while (!shared)
		usleep(1000);
	unmap_500(p);
	hit_until_unpinned(kept, 500);
	done = true;
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

static _Atomic long trapped_call;

static void note_call(int signal, siginfo_t *info, void *context)
{
	trapped_call = info->si_syscall + 1;
}

/* Traps every system call of this thread's but those of malloc(), and its end. */
static bool trap_system_calls(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigreturn, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { MM_COUNT(steps), steps };

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static void *miss_and_hit(void *filtered)
{
	char *buffers[] = { fresh(50 * PAGE), malloc(50 * PAGE),
			    mmap(NULL, 50 * PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0) };
	uint64_t key;

	/* The first misses start a thread, and grow the tables. */
	register_buffers(domains, 400);
	usleep(50000);
	*(bool *)filtered = trap_system_calls();
	for (size_t i = 0; i < 2 * 150; i++)
		mm_loopback_key(domains, buffers[i / 2 % 3] + i / 6 * PAGE, PAGE, &key);
	syscall(SYS_exit, 0);
	return NULL;
}

static const struct variant plain[] = { { "auto" }, { "auto", .no_query = true } };

VARIANTS(registrations, a_plain_process_makes_no_system_call, plain)
ParameterizedTest(struct variant *variant, registrations, a_plain_process_makes_no_system_call)
{
	struct sigaction action = { .sa_sigaction = note_call, .sa_flags = SA_SIGINFO };
	pthread_t thread;
	bool filtered;

	need_hooks();
	need_no_sanitizer();
	open_domains(variant, 1);
	cr_assert(zero(int, sigaction(SIGSYS, &action, NULL)));
	cr_assert(zero(int, pthread_create(&thread, NULL, miss_and_hit, &filtered)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
	if (!filtered)
		cr_skip("no seccomp here");
	cr_assert(eq(long, trapped_call - 1, -1));
	cr_assert(eq(u32, standin_registrations(), 400 + 150));
}
