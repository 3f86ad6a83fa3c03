// SPDX-License-Identifier: BSD-2-Clause
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "check.h"

#define AT_ONCE 4
#define TIMEOUT_SECONDS 60

struct mm_job *mm_jobs_create(size_t count)
{
	void *jobs = mmap(NULL, count * sizeof(struct mm_job), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return mm_need(jobs == MAP_FAILED ? NULL : jobs);
}

void mm_job_fail(struct mm_job *job, const char *step, const char *why)
{
	if (why)
		snprintf(job->text, sizeof(job->text), "%s: %s", step, why);
	job->outcome = why ? MM_FAILED : MM_UNSUPPORTED;
	_exit(0);
}

/* One of libfabric's libraries catches these as it loads, to leave a backtrace in a file. */
static void restore_signals(void)
{
	static const int caught[] = { SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGALRM, SIGINT, SIGTERM };
	sigset_t none;

	for (size_t i = 0; i < MM_COUNT(caught); i++)
		signal(caught[i], SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void be_child(struct mm_job *job)
{
	job->outcome = MM_CRASHED;
	restore_signals();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	/* Standard error is dropped, or dozens of processes would repeat each warning. */
	if (!getenv("FI_LOG_LEVEL"))
		dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	alarm(TIMEOUT_SECONDS);
	job->outcome = job->run(job);
	_exit(0);
}

static bool start(struct mm_job *job)
{
	pid_t pid;

	job->outcome = MM_FAILED;
	pid = fork();
	if (!pid)
		be_child(job);
	if (pid < 0)
		snprintf(job->text, sizeof(job->text), "fork: %m");
	job->pid = pid;
	return pid > 0;
}

/* Returns whether a job has ended, rather than a child that we inherited. */
static bool reap(struct mm_job *jobs, size_t count)
{
	int status = 0;
	pid_t pid = wait(&status);

	for (size_t i = 0; pid > 0 && i < count; i++) {
		if (jobs[i].pid != pid)
			continue;
		jobs[i].pid = 0;
		if (WIFSIGNALED(status)) {
			jobs[i].outcome = WTERMSIG(status) == SIGALRM ? MM_HUNG : MM_CRASHED;
			snprintf(jobs[i].text, sizeof(jobs[i].text), "killed: %s",
				 jobs[i].outcome == MM_HUNG ? "no answer in time"
							    : strsignal(WTERMSIG(status)));
		}
		return true;
	}
	return pid < 0 && errno != EINTR;
}

void mm_jobs_run(struct mm_job *jobs, size_t count)
{
	signal(SIGCHLD, SIG_DFL);
	fflush(NULL);
	for (size_t next = 0, running = 0; next < count || running;) {
		if (next < count && running < AT_ONCE)
			running += start(&jobs[next++]);
		else
			running -= reap(jobs, next);
	}
}
