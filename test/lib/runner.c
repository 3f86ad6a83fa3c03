// SPDX-License-Identifier: BSD-2-Clause
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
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
#define MESSAGE_SIZE 1024
#define SKIPPED 77

static struct entry {
	void (*run)(void);
	void (*run_variant)(struct variant *variant);
	struct variant *variant;
	char name[192];
} entries[MAX_CASES];
static size_t count;

/* Why the case failed or was skipped. Its processes share this with the runner. */
static char *message;
static bool in_runner;

_Thread_local struct runner_operands runner_operands;

static struct entry *add(const char *name, const char *variant)
{
	if (count == MAX_CASES)
		abort();
	snprintf(entries[count].name, sizeof(entries->name), variant ? "%s/%s" : "%s", name,
		 variant);
	return &entries[count++];
}

void runner_add(const char *name, void (*run)(void))
{
	add(name, NULL)->run = run;
}

void runner_add_variants(const char *name, void (*run)(struct variant *),
			 struct criterion_test_params parameters)
{
	for (size_t i = 0; i < parameters.count; i++) {
		struct entry *entry = add(name, parameters.variants[i].name);

		entry->run_variant = run;
		entry->variant = &parameters.variants[i];
	}
}

int runner_strcmp(void)
{
	return strcmp((char *)runner_operands.left, (char *)runner_operands.right);
}

/* The first message stays: a parent's assertion about a child's status only follows from it. */
static _Noreturn void end_case(int status, const char *text)
{
	if (in_runner)
		fprintf(stderr, "%s\n", text);
	else if (!message[0])
		snprintf(message, MESSAGE_SIZE, "%s", text);
	_exit(status);
}

static bool is_comparison(const char *criterion)
{
	return !fnmatch("@(zero|eq|ne|lt|le|gt|ge)(*", criterion, FNM_EXTMATCH);
}

void runner_fail(const char *file, int line, const char *criterion, const char *format, ...)
{
	const intptr_t left = runner_operands.left, right = runner_operands.right;
	char text[MESSAGE_SIZE], values[256] = "", note[256];
	va_list args;

	if (criterion && is_comparison(criterion)) {
		if (runner_operands.are_strings)
			snprintf(values, sizeof(values), ": \"%s\" and \"%s\"", (char *)left,
				 (char *)right);
		else
			snprintf(values, sizeof(values),
				 strstr(criterion, "ptr,") ? ": %#" PRIxPTR " and %#" PRIxPTR
							   : ": %" PRIdPTR " and %" PRIdPTR,
				 left, right);
	}
	va_start(args, format);
	vsnprintf(note, sizeof(note), format, args);
	va_end(args);
	snprintf(text, sizeof(text), "%s:%d: %s%s%s", file, line, criterion ?: "", values, note);
	end_case(1, text);
}

void runner_skip(const char *format, ...)
{
	char text[MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	end_case(SKIPPED, text);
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
	if (entry->run)
		entry->run();
	else
		entry->run_variant(entry->variant);
	/* exit(), so that every case also runs memmon's exit handlers. */
	exit(0);
}

static int run_alone(const struct entry *entry)
{
	const time_t start = time(NULL), limit = (time_t)cases_timeout();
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
