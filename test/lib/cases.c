// SPDX-License-Identifier: BSD-2-Clause
#include "cases.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_CASES 512
#define USUAL_SECONDS 60
#define SKIPPED 77

static struct entry {
	void (*run)(const void *arg);
	const void *arg;
	char name[96];
} entries[MAX_CASES];
static size_t count;

/* What a case's processes tell the runner. */
static struct {
	_Atomic unsigned int seconds;
	char message[512];
} * outcome;

void cases_add(void (*run)(const void *), const void *arg, const char *format, ...)
{
	va_list args;

	if (count == MAX_CASES)
		abort();
	entries[count] = (struct entry){ .run = run, .arg = arg };
	va_start(args, format);
	vsnprintf(entries[count++].name, sizeof(entries->name), format, args);
	va_end(args);
}

void cases_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	/* The first failure is the cause; a parent's check of the exit status only follows from it.
	 */
	if (!outcome->message[0])
		vsnprintf(outcome->message, sizeof(outcome->message), format, args);
	va_end(args);
	_exit(1);
}

void cases_skip(const char *reason)
{
	snprintf(outcome->message, sizeof(outcome->message), "%s", reason);
	_exit(SKIPPED);
}

void cases_allow(unsigned int seconds)
{
	outcome->seconds = seconds;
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
	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	if (skipped(status))
		_exit(SKIPPED);
	return status;
}

const char *cases_failure(void)
{
	return outcome->message;
}

unsigned long cases_scale(const char *variable, unsigned long usual)
{
	const char *text = getenv(variable);

	return text && *text ? strtoul(text, NULL, 0) : usual;
}

static int run_alone(const struct entry *entry)
{
	time_t start = time(NULL);
	int status = -1;
	pid_t pid;

	outcome->message[0] = '\0';
	outcome->seconds = USUAL_SECONDS;
	pid = fork();
	if (!pid) {
		setpgid(0, 0);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		entry->run(entry->arg);
		/* exit(), so that every case also tests the way out. */
		exit(0);
	}
	for (unsigned int nap = 200; pid > 0 && !waitpid(pid, &status, WNOHANG); usleep(nap)) {
		nap += nap < 20000 ? nap / 4 : 0;
		if (time(NULL) - start > outcome->seconds) {
			strcpy(outcome->message, "it hangs");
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
		if (argv[i][0] == '!' && !fnmatch(argv[i] + 1, name, 0))
			return false;
		any |= argv[i][0] != '!';
		matched |= !fnmatch(argv[i], name, 0);
	}
	return matched || !any;
}

int main(int argc, char **argv)
{
	int ran = 0, failed = 0;

	outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct entry *entry = entries; entry < entries + count; entry++) {
		int status;

		if (!selected(entry->name, argc, argv))
			continue;
		status = run_alone(entry);
		ran++;
		if (skipped(status))
			printf("ok - %s # SKIP %s\n", entry->name, outcome->message);
		else if (!status)
			printf("ok - %s\n", entry->name);
		else
			printf("not ok - %s\n# wait status %#x: %s\n", entry->name, status,
			       outcome->message);
		failed += status && !skipped(status);
	}
	if (!ran)
		puts("not ok - no case matches the arguments");
	return failed || !ran;
}
