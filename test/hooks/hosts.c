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
	CHECK(!has_breakpoint());
}

static void breakpoint_before_start(const void *sources)
{
	unsigned char before[16];

	CHECK(has_breakpoint());
	memcpy(before, libc_code("munmap"), sizeof(before));
	setenv("FI_MEMMON_SOURCES", sources, 1);
	CHECK(!memmon_open(NULL, &client));
	if (strcmp(sources, "auto") != 0)
		CHECK(client_refusal(fresh(LEN), LEN) == ENODEV);
	else
		client_check_monitor();
	CHECK(!memcmp(before, libc_code("munmap"), sizeof(before)));
	release_breakpoint();
	client_check_monitor();
	CHECK(memmon_private_stats()->sources[MM_BY_MEMHOOKS].status == MM_RUNNING);
}

CASE(breakpoint_with_userfaultfd)
{
	need_hooks();
	need_userfaultfd();
	breakpoint_before_start("auto");
}

CASE(breakpoint_with_hooks_alone)
{
	need_hooks();
	breakpoint_before_start("memhooks");
}

/* MEMMON_UPGRADE is a command that replaces the file of the libc that is running. */
static void upgrade_then_start(void)
{
	const char *command = getenv("MEMMON_UPGRADE");

	CHECK(command && !system(command));
	client_open("memhooks");
	client_check_monitor();
	check_patchers_events();
}

CASE(upgraded_libc)
{
	upgrade_then_start();
}

CASE(upgraded_libc_under_ucx)
{
	load_ucx(false);
	upgrade_then_start();
}
