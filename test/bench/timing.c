// SPDX-License-Identifier: BSD-2-Clause
#include "timing.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"

#define BATCHES 40
#define BATCH_NS 2e6
#define CALLS_PER_LOOK 32
#define SAMPLES 10000
#define SAMPLES_PER_TURN 100
#define WARM_UP_CALLS 4
#define POLL_NS 20e3
#define NEXT_PROCESS 3 /* a descriptor */

static void (*_Atomic contender)(void);
static _Atomic bool contending;

double timing_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

void timing_print(const char *name, double value)
{
	printf("= %s %.2f\n", name, value);
}

void timing_take_turns(void)
{
	char token = '\n';

	if (!getenv("MEMMON_TURNS"))
		return;
	cr_assert(eq(int, (int)write(NEXT_PROCESS, &token, 1), 1));
	cr_assert(eq(int, (int)read(STDIN_FILENO, &token, 1), 1));
}

cpu_set_t timing_pin(void)
{
	size_t last = CPU_SETSIZE - 1;
	cpu_set_t allowed, one;

	cr_assert(zero(int, sched_getaffinity(0, sizeof(allowed), &allowed)));
	while (!CPU_ISSET(last, &allowed))
		last--;
	CPU_ZERO(&one);
	CPU_SET(last, &one);
	cr_assert(zero(int, sched_setaffinity(0, sizeof(one), &one)));
	return allowed;
}

static void *contend(void *unused)
{
	contending = true;
	for (void (*operation)(void); (operation = contender);)
		operation();
	return unused;
}

static pthread_t start_rival(void (*rival)(void), cpu_set_t cpus)
{
	pthread_attr_t attr;
	pthread_t thread;

	if (CPU_COUNT(&cpus) > 1)
		CPU_CLR((size_t)sched_getcpu(), &cpus);
	pthread_attr_init(&attr);
	pthread_attr_setaffinity_np(&attr, sizeof(cpus), &cpus);
	contender = rival;
	contending = false;
	cr_assert(zero(int, pthread_create(&thread, &attr, contend, NULL)));
	pthread_attr_destroy(&attr);
	while (!contending)
		;
	return thread;
}

/* The other processes' turns have emptied the CPU's caches. */
static void warm_up(void (*operation)(void))
{
	for (int i = 0; i < WARM_UP_CALLS; i++)
		operation();
}

static double batch(void (*operation)(void))
{
	double start, spent, calls = 0;

	warm_up(operation);
	start = timing_now();
	do {
		for (int i = 0; i < CALLS_PER_LOOK; i++)
			operation();
		calls += CALLS_PER_LOOK;
		spent = timing_now() - start;
	} while (spent < BATCH_NS);
	return spent / calls;
}

void timing_rate(const char *name, void (*operation)(void), void (*rival)(void))
{
	cpu_set_t allowed = timing_pin();
	double total = 0;

	for (int i = 0; i < BATCHES; i++) {
		pthread_t thread = 0;

		timing_take_turns();
		if (rival)
			thread = start_rival(rival, allowed);
		total += batch(operation);
		contender = NULL;
		if (rival)
			cr_assert(zero(int, pthread_join(thread, NULL)));
	}
	cr_assert(zero(int, sched_setaffinity(0, sizeof(allowed), &allowed)));
	timing_print(name, total / BATCHES);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

void timing_spread(const char *name, void (*operation)(void))
{
	static double samples[SAMPLES];
	char label[64];

	for (size_t i = 0; i < SAMPLES; i++) {
		double start;

		if (i % SAMPLES_PER_TURN == 0) {
			timing_take_turns();
			warm_up(operation);
		}
		start = timing_now();
		operation();
		samples[i] = timing_now() - start;
		while (timing_now() < start + samples[i] + POLL_NS)
			;
	}
	qsort(samples, SAMPLES, sizeof(*samples), compare);
	snprintf(label, sizeof(label), "%s-p50", name);
	timing_print(label, samples[SAMPLES / 2]);
	snprintf(label, sizeof(label), "%s-p99", name);
	timing_print(label, samples[SAMPLES - SAMPLES / 100]);
}
