// SPDX-License-Identifier: BSD-2-Clause
/* Under each libc that ci/libcs tries, memmon tells a plain process from a bypassing one. */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdlib.h>

#include "client.h"

static void assert_kind(enum mm_process_kind kind)
{
	const struct mm_stats *stats = memmon_private_stats();

	cr_assert(eq(uint, stats->process, kind), "%s %s", stats->bypasser, stats->bypass);
}

static void open_plain(void)
{
	need_hooks();
	need_no_sanitizer();
	client_open("auto");
	client_check_monitor();
	assert_kind(MM_PLAIN);
}

Test(kinds, program_is_plain)
{
	const char *wanted = getenv("MEMMON_GLIBC");

	if (wanted)
		cr_assert(eq(str, (char *)gnu_get_libc_version(), (char *)wanted));
	open_plain();
}

/* Before 2.34 these hold code of their own, and libpthread has calls of unknown number. */
Test(kinds, other_libraries_of_glibc_keep_it_plain)
{
	static const char *const names[] = { "libm.so.6",    "libpthread.so.0", "librt.so.1",
					     "libutil.so.1", "libresolv.so.2",	"libanl.so.1" };

	open_plain();
	for (size_t i = 0; i < MM_COUNT(names); i++)
		cr_assert(ne(ptr, dlopen(names[i], RTLD_NOW), NULL), "%s", names[i]);
	client_check_monitor();
	assert_kind(MM_PLAIN);
}

Test(kinds, dlopen_of_an_inline_call_makes_it_bypassing)
{
	char *p = fresh(LEN);
	struct memmon_watch *older;

	need_userfaultfd();
	open_plain();
	older = client_watch(p, LEN);
	make_bypassing();
	discard_inline(p, LEN);
	cr_assert(not(memmon_valid(older)));
	client_check_kernel();
	assert_kind(MM_BYPASSING);
	cr_assert(ne(ptr, strstr(memmon_private_stats()->bypasser, "libinline"), NULL));
}

Test(kinds, inline_call_that_was_loaded_before_the_start)
{
	need_hooks();
	need_userfaultfd();
	make_bypassing();
	client_open("auto");
	client_check_kernel();
	assert_kind(MM_BYPASSING);
}
