// SPDX-License-Identifier: BSD-2-Clause
/*
 * main() for a program of cases.
 *
 *	PROGRAM [--list | --no-fork] [PATTERN | !PATTERN]...
 *
 * Shell patterns select cases by name, or leave them out. --no-fork runs the first selected case
 * in the runner's own process, for a debugger.
 *
 * Criterion's own runner executes the program again for each case, and hears from it through a
 * socket and two threads. That fails when a case asserts in a forked child or closes every
 * descriptor, under ThreadSanitizer, under qemu-user and under another libc's loader.
 */
#include "runner.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"
#include "process.h"

#define MAX_CASES 1024
#define USUAL_SECONDS 120

static struct entry {
	const struct criterion_test *test;
	struct variant *variant;
	char name[192];
} entries[MAX_CASES];
static size_t count;
static const struct entry *running;

/* Why the case failed or was skipped. Its processes share this with the runner. */
static char *message;
static bool in_runner;

static void add(const struct criterion_test *test, struct variant *variant)
{
	if (count == MAX_CASES)
		abort();
	entries[count] = (struct entry){ test, variant };
	snprintf(entries[count++].name, sizeof(entries->name), "%s/%s%s%s", test->category,
		 test->name, variant ? "/" : "", variant ? variant->name : "");
}

static int by_place(const void *a, const void *b)
{
	const struct criterion_test *const *first = a, *const *second = b;

	return strcmp((*first)->data->file_, (*second)->data->file_)
		       ?: (int)(*first)->data->line_ - (int)(*second)->data->line_;
}

/* Criterion's macros put a pointer to each test in the section cr_tst. */
static void add_tests(void)
{
	extern struct criterion_test *__start_cr_tst[], *__stop_cr_tst[];
	const size_t tests = (size_t)(__stop_cr_tst - __start_cr_tst);

	qsort(__start_cr_tst, tests, sizeof(void *), by_place);
	for (size_t i = 0; i < tests; i++) {
		const struct criterion_test *test = __start_cr_tst[i];
		struct criterion_test_params variants = { 0 };

		if (test->data->kind_ == CR_TEST_PARAMETERIZED)
			variants = test->data->param_();
		else
			add(test, NULL);
		for (size_t row = 0; row < variants.length; row++)
			add(test, (struct variant *)variants.params + row);
	}
}

void criterion_internal_test_main(void (*body)(void))
{
	if (running->variant)
		((void (*)(struct variant *))body)(running->variant);
	else
		body();
}

/* The first message stays: a parent's assertion about a child's status only follows from it. */
void runner_end_case(int status, const char *text)
{
	if (in_runner)
		fprintf(stderr, "%s\n", text);
	else if (!message[0])
		snprintf(message, MESSAGE_SIZE, "%s", text);
	_exit(status);
}

static bool skipped(int status)
{
	return WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;
}

int cases_fork(void (*run)(const void *), const void *arg)
{
	pid_t pid = fork();
	int status;

	if (!pid) {
		run(arg);
		_exit(0);
	}
	status = wait_for(pid);
	if (skipped(status))
		_exit(SKIPPED);
	return status;
}

static _Noreturn void run_case(const struct entry *entry)
{
	running = entry;
	entry->test->test();
	/* exit(), so that every case also runs memmon's exit handlers. */
	exit(0);
}

static int run_alone(const struct entry *entry)
{
	const time_t start = time(NULL);
	const time_t limit = (time_t)cases_scale("MEMMON_TIMEOUT", USUAL_SECONDS);
	int status = -1;
	pid_t pid;

	message[0] = '\0';
	pid = fork();
	if (!pid) {
		setpgid(0, 0);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		run_case(entry);
	}
	for (unsigned int nap = 200; pid > 0 && !waitpid(pid, &status, WNOHANG); usleep(nap)) {
		nap += nap < 20000 ? nap / 4 : 0;
		if (limit && time(NULL) - start > limit) {
			snprintf(message, MESSAGE_SIZE, "timed out");
			kill(-pid, SIGKILL);
		}
	}
	if (pid > 0)
		kill(-pid, SIGKILL);
	return status;
}

/* A pattern that starts with ! leaves cases out. */
static bool selected(const char *name, int argc, char **argv)
{
	bool any = false, matched = false;

	for (int i = 1; i < argc; i++) {
		if (!strncmp(argv[i], "--", 2))
			continue;
		if (argv[i][0] == '!' && !fnmatch(argv[i] + 1, name, 0))
			return false;
		any |= argv[i][0] != '!';
		matched |= !fnmatch(argv[i], name, 0);
	}
	return matched || !any;
}

/* Returns whether the case failed. */
static bool run_and_print(const struct entry *entry)
{
	int status = run_alone(entry);

	if (skipped(status))
		printf("ok - %s # SKIP %s\n", entry->name, message);
	else if (!status)
		printf("ok - %s\n", entry->name);
	else
		printf("not ok - %s\n# wait status %#x: %s\n", entry->name, status, message);
	return status && !skipped(status);
}

int main(int argc, char **argv)
{
	const bool list = argc > 1 && !strcmp(argv[1], "--list");
	int ran = 0, failed = 0;

	in_runner = argc > 1 && !strcmp(argv[1], "--no-fork");
	message =
		mmap(NULL, MESSAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	add_tests();
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct entry *entry = entries; entry < entries + count; entry++) {
		if (!selected(entry->name, argc, argv))
			continue;
		ran++;
		if (in_runner)
			run_case(entry);
		else if (list)
			puts(entry->name);
		else
			failed += run_and_print(entry);
	}
	if (!ran)
		puts("not ok - no case matches the arguments");
	if (!list)
		printf("1..%d\n", ran ?: 1);
	return failed || !ran;
}
