/* SPDX-License-Identifier: BSD-2-Clause */
/* Timing for the benchmark. Each function prints figures as "= NAME VALUE", in nanoseconds. */
#pragma once

#include <sched.h>

double timing_now(void);
void timing_print(const char *name, double value);

/*
 * Lets the processes of the other monitors run a batch each; ci/bench sets that up. A shared
 * machine changes its speed within a second, and this way all monitors meet the same changes.
 */
void timing_take_turns(void);

/* Moves the caller to the same CPU in every process. Returns those that it was allowed before. */
cpu_set_t timing_pin(void);

/* The mean of many batches on that CPU, while another thread runs `rival`, if there is one. */
void timing_rate(const char *name, void (*operation)(void), void (*rival)(void));

/* The median and the 99th percentile of single calls, with busy polling between them. */
void timing_spread(const char *name, void (*operation)(void));
