// SPDX-License-Identifier: BSD-2-Clause
/* memmon's own threads, and their descriptor tables. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>

#include "object.h"
#include "sys.h"

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define CLOSE_UNSHARE 2

#define MAX_WAITS 1000
#define WAIT (MM_MILLISECOND / 50)

/* Too small for a transparent huge page, which would make an idle thread cost megabytes. */
static size_t stack_size = 1024 * 1024UL;

static bool add_tls_size(const struct dl_phdr_info *object, void *unused)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			stack_size += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
	return false;
}

/* glibc takes a thread's static TLS, which never grows, out of the stack size that it is given. */
__attribute__((constructor)) static void find_stack_size(void)
{
	mm_loaded_each(add_tls_size, NULL);
}

int mm_thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
	pthread_attr_t attr;
	sigset_t all, before;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, mm_pages(0, stack_size).end);
	ret = pthread_create(thread, &attr, run, arg);
	/* The tunable glibc.rtld.optional_static_tls can add any amount. */
	if (ret == EINVAL)
		ret = pthread_create(thread, NULL, run, arg);
	pthread_attr_destroy(&attr);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -ret;
}

static int close_others(int kept)
{
	alignas(struct dirent64) char buffer[4096] = "";
	long dir = mm_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_CLOEXEC);
	long len = dir;

	while (dir >= 0 && (len = mm_syscall(SYS_getdents64, dir, buffer, sizeof(buffer))) > 0) {
		for (long at = 0; at < len;) {
			const struct dirent64 *entry = (void *)(buffer + at);
			long fd = strtol(entry->d_name, NULL, 10);

			if (entry->d_name[0] != '.' && fd != kept && fd != dir)
				mm_syscall(SYS_close, fd);
			at += entry->d_reclen;
		}
	}
	if (dir >= 0)
		mm_syscall(SYS_close, dir);
	return (int)len;
}

int mm_fd_isolate(int kept)
{
	if (mm_syscall(SYS_close_range, kept + 1, ~0U, CLOSE_UNSHARE))
		return (int)mm_syscall(SYS_unshare, CLONE_FILES) ?: close_others(kept);
	return kept > 0 ? (int)mm_syscall(SYS_close_range, 0, kept - 1, 0) : 0;
}

struct job {
	void (*run)(void *arg, bool apart);
	void *arg;
	long tid;
	bool done;
};

static void *run_job(void *arg)
{
	struct job *job = arg;

	job->tid = mm_syscall(SYS_gettid);
	job->done = !mm_fd_isolate(-1);
	if (job->done)
		job->run(job->arg, true);
	return NULL;
}

void mm_run_apart(void (*run)(void *arg, bool apart), void *arg)
{
	struct job job = { run, arg };
	long pid = mm_syscall(SYS_getpid);
	pthread_t thread;

	if (!mm_thread_start(&thread, run_job, &job)) {
		pthread_join(thread, NULL);
		/* unshare(CLONE_NEWUSER) fails until the kernel has removed the thread too. */
		for (int i = 0; i < MAX_WAITS && !mm_syscall(SYS_tgkill, pid, job.tid, 0); i++)
			mm_sleep(WAIT);
	}
	if (!job.done)
		run(arg, false);
}

bool mm_main_thread_ended(void)
{
	char byte;

	/* It stays listed, without its "exe". This call needs no descriptor. */
	return mm_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &byte, 1) == -ENOENT;
}

static void *outlast(void *tid)
{
	long pid = mm_syscall(SYS_getpid);
	sigset_t none;

	while (!mm_syscall(SYS_tgkill, pid, tid, 0))
		mm_sleep(WAIT);
	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	return NULL;
}

void mm_thread_hand_over(void)
{
	pthread_t thread;

	if (mm_main_thread_ended() &&
	    !pthread_create(&thread, NULL, outlast, (void *)mm_syscall(SYS_gettid)))
		pthread_detach(thread);
}
