// SPDX-License-Identifier: BSD-2-Clause
/* Asks whether io_uring_setup() is allowed, even under a seccomp filter that kills the caller. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "libc.h"

/* glibc's clone(), by the name that no sanitizer intercepts. */
int __clone(int (*run)(void *), void *stack, int flags, void *arg, ...);

/* Where the call is allowed, it fails on the null pointer. */
static __attribute__((no_sanitize_address, no_sanitize_thread)) int try_setup(void *unused)
{
	long ret = mm_syscall(MM_IO_URING_SETUP, 0, NULL);

	return ret != -ENOSYS && ret != -EPERM && ret != -EACCES;
}

/* A limit of 1 stops a core dump to a pipe as well as to a file. */
static __attribute__((no_sanitize_address, no_sanitize_thread)) int try_in_child(void *unused)
{
	static const struct rlimit no_core = { 1, 1 };

	mm_syscall(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, NULL);
	return try_setup(NULL);
}

/* Before Linux 5.16, the start of a core dump kills every process that shares the memory. */
static bool limit_stops_dump(void)
{
	struct rlimit core = { 0 };
	struct utsname system = { 0 };

	mm_syscall(SYS_prlimit64, 0, RLIMIT_CORE, NULL, &core);
	mm_syscall(SYS_uname, &system);
	return core.rlim_max && strverscmp(system.release, "5.16") >= 0;
}

/* The child shares the memory, since a fork would make pinned pages copy-on-write. */
static bool child_is_allowed(void)
{
	alignas(16) char stack[2048];
	int status = W_EXITCODE(true, 0), saved = errno;
	uint64_t all = UINT64_MAX, before = 0;
	long pid;

	mm_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof(all));
	/* It has no exit signal, so the program gets no SIGCHLD, and wait() passes it over. */
	pid = __clone(try_in_child, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, NULL);
	if (pid > 0)
		mm_syscall(SYS_wait4, pid, &status, __WCLONE, NULL);
	errno = saved;
	mm_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(all));
	return WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status) != SIGSYS;
}

/* Not the first choice: for that moment, other processes' process_vm_readv() is refused. */
static bool undumpable_child_is_allowed(void)
{
	static _Atomic bool busy;
	bool allowed = true;
	long dumpable;

	if (atomic_exchange(&busy, true))
		return true;
	dumpable = mm_syscall(SYS_prctl, PR_GET_DUMPABLE);
	if (!dumpable) {
		allowed = child_is_allowed();
	} else if (dumpable == 1 && !mm_syscall(SYS_prctl, PR_SET_DUMPABLE, 0)) {
		allowed = child_is_allowed();
		mm_syscall(SYS_prctl, PR_SET_DUMPABLE, 1);
	}
	busy = false;
	return allowed;
}

/* Code that was scanned while it was forbidden is not scanned again if a sysctl allows it later. */
bool mm_io_uring_is_allowed(void)
{
	/* No filter is ever lifted, but each thread may have its own. */
	static _Atomic long forbidden_to;
	long thread = mm_syscall(SYS_gettid);

	if (!mm_syscall(SYS_prctl, PR_GET_SECCOMP))
		return try_setup(NULL);
	if (thread == forbidden_to)
		return false;
	if (limit_stops_dump() ? child_is_allowed() : undumpable_child_is_allowed())
		return true;
	forbidden_to = thread;
	return false;
}
