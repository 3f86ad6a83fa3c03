/* SPDX-License-Identifier: BSD-2-Clause */
/* Tries each way of releasing memory under each monitor. */
#pragma once

#include "tool/cli.h"

enum mm_trial_mode {
	MM_SOURCES_ALONE, /* asks libmemmon whether it noticed */
	MM_BY_RDMA, /* reads the buffer through the device */
	MM_BY_RDMA_WITH_STOCK,
};

/* Exits unless each pattern matches a way. */
void mm_trials_check_patterns(char *const *patterns);

/*
 * Tries the ways that match a pattern, or all if there is none. Returns an object that maps ways
 * to monitors, and those to outcomes. Adds what is wrong to the array `findings`.
 */
json_t *mm_trials(enum mm_trial_mode mode, char *const *patterns, json_t *findings);
