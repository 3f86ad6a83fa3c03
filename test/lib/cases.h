/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Test cases are written with Criterion's macros: Test, ParameterizedTest, cr_assert with its
 * criteria, cr_fatal and cr_skip. runner.c runs them. A case has a process of its own, is named
 * SUITE/TEST or SUITE/TEST/VARIANT, and ends up as a line of TAP.
 *
 * MEMMON_TIMEOUT  the seconds that a case may take; 0 for no limit
 * MEMMON_VARIANT  a shell pattern; only the variants that match it run
 */
#pragma once

#include <criterion/criterion.h>
#include <criterion/new/assert.h>
#include <criterion/parameterized.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * The parameter of every ParameterizedTest. Its name is like
 * "memhooks,userfaultfd+bypassing+no-query/LABEL".
 */
struct variant {
	char sources[32]; /* FI_MEMMON_SOURCES; empty to leave it alone */
	bool bypassing; /* the process has loaded an inline system call */
	bool no_query; /* PROCMAP_QUERY fails, as before Linux 6.11 */
	size_t row; /* in a table of the test's own */
	char name[96];
};

/* "auto" in a plain process, and in a bypassing one. */
extern const struct variant both_kinds[2];

/* For ParameterizedTestParameters: adds a copy of `base`. `base` or `label` may be NULL. */
void variant_add(const struct variant *base, size_t row, const char *label);

/* Returns the variants that were added since the last call. */
struct criterion_test_params variants_added(void);

/* The parameters of a test that runs once for each variant in an array. */
#define VARIANTS(suite, test, array) \
	ParameterizedTestParameters(suite, test) \
	{ \
		for (size_t i = 0; i < sizeof(array) / sizeof(*(array)); i++) \
			variant_add(&(array)[i], 0, NULL); \
		return variants_added(); \
	}

/* Sets the process up as the variant says. Call it before memmon starts. */
void variant_apply(const struct variant *variant);

/* Asserts that memmon took the process for the variant's kind. Call it after a watch or a hit. */
void variant_check_kind(const struct variant *variant);

/* Runs part of a case in a forked child and returns its wait status. A skip skips the case. */
int cases_fork(void (*run)(const void *arg), const void *arg);

/* The number in an environment variable, with which a long run is asked for. */
unsigned long cases_scale(const char *variable, unsigned long usual);
