// SPDX-License-Identifier: BSD-2-Clause
/*
 * One owner per symbol. A function that nobody has written to is patched at its system calls.
 * Other patchers make their calls through libc's syscall(), so the hook there sees past them.
 */
#include "hooks.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/mman.h>

#include "base/base.h"
#include "calls.h"
#include "patch/cpu.h"
#include "probe.h"
#include "ucx.h"
#include "vma/sketch.h"

struct hook {
	const char *name;
	long number; /* of the system call that it makes */
	long probe[6];
	struct mm_patch patch;
	bool absent; /* process_madvise(), before glibc 2.36 */
	const char *why; /* its calls are not seen */
};

enum { SYSCALL, MUNMAP, BRK, SBRK };

/* syscall() comes first: the tests of what strangers own depend on it. */
static struct hook hooks[] = {
	[SYSCALL] = { "syscall", SYS_munmap, { SYS_munmap, MM_PROBE, 1 } },
	[MUNMAP] = { "munmap", SYS_munmap, { MM_PROBE, 1 } },
	[BRK] = { "brk", SYS_brk },
	[SBRK] = { "sbrk", SYS_brk },
	{ "mmap", SYS_mmap, { MM_PROBE, 0, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1 } },
	{ "mremap", SYS_mremap, { MM_PROBE, 1, 1 } },
	{ "madvise", SYS_madvise, { MM_PROBE, 1, MADV_NORMAL } },
	{ "posix_madvise", SYS_madvise, { MM_PROBE, 1, MADV_NORMAL } },
	{ "process_madvise", SYS_process_madvise, { -1, MM_PROBE } },
	{ "shmat", SYS_shmat, { -1, MM_PROBE } },
	{ "shmdt", SYS_shmdt, { MM_PROBE } },
	{ "remap_file_pages", SYS_remap_file_pages, { MM_PROBE, 0, PROT_READ } },
};

struct mm_sentry mm_hooks_sentry;
static bool complete;

/* In libc itself: the first definition of the name may be a sanitizer's, or a PLT entry. */
static const char *find(struct hook *hook)
{
	struct dl_phdr_info libc;
	const ElfW(Sym) * symbol;

	if (!mm_segment_owner((uintptr_t)gnu_get_libc_version(), &libc))
		return "libc is not among the loaded objects";
	symbol = mm_symbol(&libc, hook->name);
	if (symbol)
		return mm_patch_find(&hook->patch, mm_symbol_address(&libc, symbol),
				     symbol->st_size);
	hook->absent = hook->number == SYS_process_madvise;
	return hook->absent ? NULL : "libc does not export it";
}

static void install(struct hook *hook)
{
	hook->why = hook->patch.function.original ? NULL : find(hook);
	if (hook->why || hook->absent)
		return;
	/* libc's own sbrk() calls brk(). */
	if (hook != &hooks[SBRK])
		hook->why = mm_patch_apply(&hook->patch, MM_AT_SYSCALLS, mm_calls_handle);
	mm_sentry_post(&mm_hooks_sentry, &hook->patch);
}

static bool arrives(const struct hook *hook)
{
	return hook->patch.function.original &&
	       mm_probe(hook->patch.function.address, hook->number, hook->probe);
}

/*
 * A stranger's brk() or sbrk() cannot be called safely beside other threads, so its munmap()
 * speaks for it. UCX's make inline calls, but report them.
 */
static bool stranger_shows_break(const struct hook *hook)
{
	const char *owner = mm_patch_other_owner(&hook->patch);
	const char *other = hooks[MUNMAP].why ? NULL : mm_patch_other_owner(&hooks[MUNMAP].patch);
	bool owns_munmap = owner && other && !strcmp(owner, other);

	/* Where a later patcher has taken munmap(), there is nothing to test UCX with. */
	if (mm_ucx_subscribe(&hook->patch))
		return !owns_munmap || (arrives(&hooks[MUNMAP]) && mm_probe_reached_ucx());
	return hook == &hooks[BRK] && owns_munmap;
}

static bool is_seen(const struct hook *hook)
{
	if (hook->number != SYS_brk)
		return arrives(hook);
	switch (mm_patch_owner(&hook->patch)) {
	case MM_MEMMON:
		return mm_probe_break(hook->patch.function.address);
	case MM_OTHER:
		return stranger_shows_break(hook);
	default:
		return hook == &hooks[SBRK] && !hooks[BRK].why;
	}
}

static void test(struct hook *hook)
{
	if (hook->patch.function.original && is_seen(hook))
		hook->why = NULL;
	else if (!hook->why)
		hook->why = "its calls do not arrive in the self-test";
	mm_patch_publish(&hook->patch, hook->name, !hook->why);
}

void mm_hooks_survey(void)
{
	const struct hook *blind = NULL;

	mm_sentry_await_calm(&mm_hooks_sentry);
	for (size_t i = 0; i < MM_COUNT(hooks); i++)
		install(&hooks[i]);
	/* Before the tests, so that what changes during them raises the alarm again. */
	mm_sentry_accept(&mm_hooks_sentry);
	for (size_t i = 0; i < MM_COUNT(hooks); i++) {
		if (!hooks[i].absent)
			test(&hooks[i]);
		if (hooks[i].why && !blind)
			blind = &hooks[i];
	}
	mm_cpu_rest();
	mm_sketch_discard();
	complete = !blind;
	if (blind)
		mm_stats_source(MM_BY_MEMHOOKS, MM_BROKEN, "%s(): %s", blind->name, blind->why);
	else
		mm_stats_source(MM_BY_MEMHOOKS, MM_RUNNING, "%s", "");
}

bool mm_hooks_complete(void)
{
	return complete;
}
