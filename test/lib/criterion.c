// SPDX-License-Identifier: BSD-2-Clause
/*
 * main() for Criterion. It takes Criterion's options, and prints TAP on standard output.
 * Criterion's own TAP does not name parameters, and passes a case that fails at exit.
 */
#include <stdio.h>

/* After stdio.h, which they need and do not include. */
#include <criterion/internal/ordered-set.h>
#include <criterion/options.h>
#include <criterion/output.h>
#include <criterion/stats.h>

#include "cases.h"

static size_t ran, failed, variants;

/* Criterion lists the newest suite and test first, so both functions start from the end. */
static void print_tests(const struct criterion_test_stats *stats)
{
	bool ok;

	if (!stats)
		return;
	print_tests(stats->next);
	/* --filter disables the tests that it leaves out. */
	if (stats->test->data->disabled)
		return;
	ok = stats->test_status != CR_STATUS_FAILED && !stats->exit_code && !stats->timed_out;
	ran++;
	failed += !ok;
	printf("%s - %s/%s", ok ? "ok" : "not ok", stats->test->category, stats->test->name);
	if (stats->test->data->kind_ == CR_TEST_PARAMETERIZED)
		printf("/%s", variant_at(variants++)->name);
	if (ok && stats->test_status == CR_STATUS_SKIPPED)
		printf(" # SKIP %s", stats->message);
	if (stats->exit_code)
		printf("\n# exit status %d", stats->exit_code);
	putchar('\n');
}

static void print_suites(const struct criterion_suite_stats *stats)
{
	if (!stats)
		return;
	print_suites(stats->next);
	print_tests(stats->tests);
}

static void print_tap(FILE *unused, struct criterion_global_stats *stats)
{
	print_suites(stats->suites);
	if (!ran || stats->warnings) {
		printf("not ok - %s\n", ran ? "a case crashed at exit" : "no case ran");
		ran++;
		failed++;
	}
	printf("1..%zu\n", ran);
}

int main(int argc, char **argv)
{
	struct criterion_test_set *tests = criterion_initialize();
	bool passed = true;

	if (criterion_handle_args(argc, argv, true)) {
		/* Results must come in the order in which the variants were added. */
		criterion_options.jobs = 1;
		FOREACH_SET(struct criterion_suite_set *suite, tests->suites)
			FOREACH_SET(struct criterion_test *test, suite->tests)
				test->data->timeout = (double)cases_timeout();
		criterion_register_output_provider("cases", print_tap);
		criterion_add_output("cases", "-");
		passed = criterion_run_all_tests(tests) && ran && !failed;
	}
	criterion_finalize(tests);
	return !passed;
}
