/* SPDX-License-Identifier: BSD-2-Clause */
/* Brings code into a test's process, and checks which kind of process that makes it. */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "client.h"

#define LIBRARY(name) LIBRARIES "/lib" name ".so"

static inline uint32_t kind(void)
{
	return memmon_private_stats()->process;
}

static inline void need_plain_program(void)
{
	need_no_sanitizer();
	need_userfaultfd();
}

static inline void open_plain(void)
{
	need_plain_program();
	client_open("auto");
	cr_assert(eq(u32, kind(), MM_PLAIN), "%s %s", memmon_private_stats()->bypasser,
		  memmon_private_stats()->bypass);
}

static inline void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	cr_assert(ne(ptr, library, NULL), "%s", dlerror());
	return library;
}

/* The next buffer is registered with userfaultfd, and the statistics say why. */
static inline void check_bypassing(const char *who, const char *what)
{
	const struct mm_stats *stats = memmon_private_stats();
	char *p = fresh(LEN);

	client_watch(p, LEN);
	cr_assert(has_vm_flag(p, "uw"));
	cr_assert(eq(u32, kind(), MM_BYPASSING));
	cr_assert(ne(ptr, strstr(stats->bypasser, who), NULL), "%s", stats->bypasser);
	cr_assert(ne(ptr, strstr(stats->bypass, what), NULL), "%s", stats->bypass);
}

/* For a call that can replace any memory, and that userfaultfd does not see. */
static inline void check_uncached(const char *who, const char *what)
{
	const struct mm_stats *stats = memmon_private_stats();

	capture_stderr();
	cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENOTSUP));
	cr_assert(eq(u64, stats->declined[MM_INLINE_CALL], 1));
	cr_assert(ne(ptr, strstr(stats->bypasser, who), NULL), "%s", stats->bypasser);
	cr_assert(ne(ptr, strstr(captured_stderr(), what), NULL));
}

static inline int copy_library(char path[PATH_MAX], const char *original)
{
	int from = open(original, O_RDONLY), to;

	snprintf(path, PATH_MAX, LIBRARIES "/copy-XXXXXX");
	to = mkstemp(path);
	cr_assert(gt(long, sendfile(to, from, NULL, INT_MAX), 0));
	close(from);
	return to;
}

static inline void mount_own_tmpfs(const char *folder)
{
	if (unshare(CLONE_NEWNS) || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", folder, "tmpfs", 0, NULL))
		cr_skip("no mount namespace here");
}

static inline void await_scan(void)
{
	while (kind() == MM_SCANNING) {
		int error = client_refusal(fresh(PAGE), PAGE);

		/* EAGAIN: the scan's verdict has flushed the table meanwhile. */
		cr_assert(zero(int, error == EAGAIN ? 0 : error));
		usleep(1000);
	}
	while (has_thread("memmon-scan"))
		usleep(1000);
}
