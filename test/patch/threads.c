// SPDX-License-Identifier: BSD-2-Clause
/* Patches functions while other threads run them, sleep in them, or take signals in them. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "memory.h"
#include "patchers.h"
#include "specimens.h"

#define THREADS 2

static const struct specimen *_Atomic current;
static const struct specimen *_Atomic reached[THREADS], *_Atomic hooked[THREADS];
static long expected[256];

static void *hammer(void *arg)
{
	size_t self = (size_t)arg;

	for (const struct specimen *specimen; (specimen = current);) {
		for (int i = 0; i < 200; i++) {
			long result;

			sighting.count = 0;
			result = specimen->function(5, 6, 7);
			/* Once a thread has seen the patch, it never runs the old code again. */
			if (result != expected[specimen - specimens] || sighting.count > 1 ||
			    (!sighting.count && hooked[self] == specimen))
				cr_fatal("%s returned %ld, after %ld calls of the handler",
					 specimen->name, result, sighting.count);
			if (sighting.count)
				hooked[self] = specimen;
		}
		reached[self] = specimen;
		sched_yield();
	}
	return NULL;
}

static void await(const struct specimen *_Atomic *progress, const struct specimen *specimen)
{
	for (size_t i = 0; i < THREADS; i++)
		while (progress[i] != specimen)
			sched_yield();
}

ParameterizedTestParameters(threads, run_each_specimen)
{
	for (size_t round = 0; round < cases_scale("MEMMON_PATCH_ROUNDS", 2); round++) {
		char label[32];

		snprintf(label, sizeof(label), "%zu", round);
		variant_add(NULL, round, label);
	}
	return variants_added();
}

ParameterizedTest(struct variant *variant, threads, run_each_specimen)
{
	pthread_t threads[THREADS];
	struct mm_patch patch;

	for (size_t i = 0; specimens[i].name; i++) {
		cr_assert(lt(sz, i, MM_COUNT(expected)));
		*specimen_variable = 0x1234;
		expected[i] = specimens[i].function(5, 6, 7);
	}
	current = specimens;
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_create(&threads[i], NULL, hammer, (void *)i)));
	for (const struct specimen *specimen = specimens; specimen->name; specimen++) {
		current = specimen;
		await(reached, specimen);
		if (!specimen_patch(specimen, &patch))
			await(hooked, specimen);
	}
	current = NULL;
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
}

static int ends[2];
static _Atomic bool interrupted;

static void *read_byte(void *byte)
{
	return (void *)syscall(SYS_read, ends[0], byte, 1);
}

static void note_signal(int signal)
{
	interrupted = true;
}

static __attribute__((no_sanitize_thread)) bool pass(struct mm_call *call)
{
	sighting.count++;
	return false;
}

/* The kernel restarts the call at the address where it was made, which is patched by then. */
Test(threads, sleeping_thread_restarts_its_call)
{
	struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESTART };
	static struct mm_patch patch;
	pthread_t thread;
	uint8_t byte = 0;
	void *result;

#ifdef __SANITIZE_THREAD__
	cr_skip("ThreadSanitizer holds the signal back");
#endif
	cr_assert(zero(int, pipe(ends)));
	cr_assert(zero(int, sigaction(SIGUSR1, &action, NULL)));
	cr_assert(zero(int, pthread_create(&thread, NULL, read_byte, &byte)));
	usleep(50000);
	assert_success(mm_patch_find(&patch, libc_code("syscall"), 0));
	assert_success(mm_patch_apply(&patch, MM_AT_SYSCALLS, pass));
	cr_assert(zero(int, pthread_kill(thread, SIGUSR1)));
	usleep(20000);
	cr_assert(eq(long, syscall(SYS_write, ends[1], "x", 1), 1));
	cr_assert(gt(long, sighting.count, 0));
	cr_assert(zero(int, pthread_join(thread, &result)));
	cr_assert(eq(long, (long)result, 1));
	cr_assert(eq(u8, byte, 'x'));
	cr_assert(interrupted);
}
