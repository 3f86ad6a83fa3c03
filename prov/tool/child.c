// SPDX-License-Identifier: BSD-2-Clause
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tool.h"

#define PAUSE_NS 5000000

/* Every signal is relayed but those of job control, which must stop this process too. */
static void relayed_signals(sigset_t *set)
{
	sigfillset(set);
	sigdelset(set, SIGTSTP);
	sigdelset(set, SIGTTIN);
	sigdelset(set, SIGTTOU);
	sigdelset(set, SIGCONT);
}

static bool is_for_child(const siginfo_t *info, pid_t child)
{
	if (info->si_signo == SIGCHLD)
		return false;
	/* A terminal signals the whole group, but tells only a session's leader of a hang-up. */
	if (info->si_code == SI_KERNEL)
		return info->si_signo == SIGALRM ||
		       (info->si_signo == SIGHUP && getsid(0) == getpid());
	/*
	 * Our own signals come from failed writes. The child's were meant for its group or parent.
	 */
	return info->si_pid != getpid() && info->si_pid != child;
}

/* This forks, because posix_spawn() cannot give the child an ignored SIGCHLD back. */
static pid_t start(char **argv, const sigset_t *blocked)
{
	struct sigaction inherited;
	int failure[2], error = 0;
	sigset_t before;
	pid_t child;

	if (pipe2(failure, O_CLOEXEC))
		return -1;
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inherited);
	sigprocmask(SIG_BLOCK, blocked, &before);
	child = fork();
	if (!child) {
		sigaction(SIGCHLD, &inherited, NULL);
		sigprocmask(SIG_SETMASK, &before, NULL);
		execvp(argv[0], argv);
		error = errno;
		_exit(write(failure[1], &error, sizeof(error)) < 0 ? 126 : 127);
	}
	if (child < 0)
		error = errno;
	close(failure[1]);
	if (read(failure[0], &error, sizeof(error)) > 0)
		waitpid(child, NULL, 0);
	close(failure[0]);
	errno = error;
	return error ? -1 : child;
}

int mm_child_run(char **argv, bool (*work)(void))
{
	sigset_t relayed;
	pid_t child;
	int status = 0;

	relayed_signals(&relayed);
	child = start(argv, &relayed);
	if (child < 0)
		return -errno;
	while (!waitpid(child, &status, WNOHANG)) {
		struct timespec pause = { 0, work && work() ? 0 : PAUSE_NS };
		siginfo_t info;

		if (sigtimedwait(&relayed, &info, work ? &pause : NULL) > 0 &&
		    is_for_child(&info, child))
			kill(child, info.si_signo);
	}
	return status;
}

int mm_child_mimic(int status)
{
	sigset_t fatal;

	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	/* A core of this process would overwrite the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&fatal);
	sigaddset(&fatal, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}

char *mm_child_output(const char *const *argv, const char *setting)
{
	int ends[2];
	pid_t pid = pipe(ends) ? -1 : fork();
	char *text;

	if (pid < 0)
		mm_refuse("cannot run %s: %m", argv[0]);
	if (!pid) {
		dup2(ends[1], STDOUT_FILENO);
		dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
		if (setting)
			putenv((char *)setting);
		execvp(argv[0], (char *const *)argv);
		_exit(127);
	}
	close(ends[1]);
	text = mm_read_all(fdopen(ends[0], "r"));
	waitpid(pid, NULL, 0);
	return text;
}
