// SPDX-License-Identifier: BSD-2-Clause
/* Cases that hosts.sh runs in special surroundings: under a debugger, and on a copy of libc. */
#include <signal.h>
#include <stdlib.h>

#include "client.h"
#include "patchers.h"

#define INT3 0xcc

static bool has_breakpoint(void)
{
	return memchr(libc_code("munmap"), INT3, 8);
}

/* The debugger removes its breakpoint when it sees this signal. */
static void release_breakpoint(void)
{
	raise(SIGUSR1);
	cr_assert(not(has_breakpoint()));
}

static void breakpoint_before_start(const char *sources)
{
	unsigned char before[16];

	cr_assert(has_breakpoint());
	memcpy(before, libc_code("munmap"), sizeof(before));
	setenv("FI_MEMMON_SOURCES", sources, 1);
	cr_assert(zero(int, memmon_open(NULL, &client)));
	if (strcmp(sources, "auto") != 0)
		cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENODEV));
	else
		client_check_monitor();
	cr_assert(zero(int, memcmp(before, libc_code("munmap"), sizeof(before))));
	release_breakpoint();
	client_check_monitor();
	cr_assert(eq(u32, memmon_private_stats()->sources[MM_BY_MEMHOOKS].status, MM_RUNNING));
}

Test(hosts, breakpoint_with_userfaultfd)
{
	need_hooks();
	need_userfaultfd();
	breakpoint_before_start("auto");
}

Test(hosts, breakpoint_with_hooks_alone)
{
	need_hooks();
	breakpoint_before_start("memhooks");
}

/* MEMMON_UPGRADE is a command that replaces the file of the libc that is running. */
static void upgrade_then_start(void)
{
	const char *command = getenv("MEMMON_UPGRADE");

	cr_assert(ne(ptr, command, NULL));
	cr_assert(zero(int, system(command)));
	need_userfaultfd();
	client_open("auto");
	/* Nothing tells which code is libc's own, so none is patched. */
	cr_assert(ne(u32, memmon_private_stats()->sources[MM_BY_MEMHOOKS].status, MM_RUNNING));
	client_check_monitor();
	check_patchers_events();
}

Test(hosts, upgraded_libc)
{
	upgrade_then_start();
}

Test(hosts, upgraded_libc_under_ucx)
{
	load_ucx(false);
	upgrade_then_start();
}
