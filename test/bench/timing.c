// SPDX-License-Identifier: BSD-2-Clause
#include "timing.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"

#define BATCHES 7
#define BATCH_NS 15e6
#define CALLS_PER_LOOK 32
#define SAMPLES 4000
#define SAMPLES_PER_TURN 250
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

static void *contend(void *unused)
{
	contending = true;
	for (void (*operation)(void); (operation = contender);)
		operation();
	return unused;
}

static double batch(void (*operation)(void))
{
	double start = timing_now(), spent, calls = 0;

	do {
		for (int i = 0; i < CALLS_PER_LOOK; i++)
			operation();
		calls += CALLS_PER_LOOK;
		spent = timing_now() - start;
	} while (spent < BATCH_NS);
	return spent / calls;
}

static double batch_beside(void (*operation)(void), void (*rival)(void))
{
	pthread_t thread;
	double each;

	contender = rival;
	contending = false;
	cr_assert(zero(int, pthread_create(&thread, NULL, contend, NULL)));
	while (!contending)
		;
	each = batch(operation);
	contender = NULL;
	cr_assert(zero(int, pthread_join(thread, NULL)));
	return each;
}

void timing_rate(const char *name, void (*operation)(void), void (*rival)(void))
{
	double best = 0, total = 0;

	for (int i = 0; i < BATCHES; i++) {
		double each;

		timing_take_turns();
		each = rival ? batch_beside(operation, rival) : batch(operation);
		best = !i || each < best ? each : best;
		total += each;
	}
	/* The best batch would be the one in which the rival did not run. */
	timing_print(name, rival ? total / BATCHES : best);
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

		if (i % SAMPLES_PER_TURN == 0)
			timing_take_turns();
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
