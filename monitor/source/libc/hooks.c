// SPDX-License-Identifier: BSD-2-Clause
/*
 * One owner per symbol. A function that nobody has written to is patched at its system calls.
 * Other patchers make their calls through libc's syscall(), so the hook there sees past them.
 */
#include "libc.h"

struct hook {
	const char *name;
	long number; /* of the system call that it makes */
	long probe[6];
	struct mm_patch patch;
	bool absent; /* libc lacks it */
	const char *why; /* why its calls are not seen, or NULL */
};

enum { SYSCALL, MUNMAP, BRK, SBRK };

/* syscall() comes first: the tests of what other patchers own depend on it. */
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
	{ "mprotect", SYS_mprotect, { MM_PROBE, 0, PROT_READ } },
	{ "pkey_mprotect", SYS_pkey_mprotect, { MM_PROBE, 0, PROT_READ, 0 } },
};

/* Under the control lock. */
static bool complete; /* the calls of every function arrive; if not, no hook is relied on */
static bool loader_hooked, scanned;

/* In libc itself: the first definition of the name may be a sanitizer's, or a PLT entry. */
static const char *find(struct hook *hook)
{
	struct dl_phdr_info libc;
	const ElfW(Sym) * symbol;

	if (!mm_segment_owner(mm_code_libc(), &libc))
		return "libc is not among the loaded objects";
	symbol = mm_symbol(&libc, hook->name);
	if (symbol)
		return mm_patch_find(&hook->patch, mm_symbol_address(&libc, symbol),
				     symbol->st_size);
	/* process_madvise() came with glibc 2.36. */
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
	/* No other patcher takes mprotect(), so hits check it only where it releases pages. */
	if (mm_mprotect_releases || mm_scan_bypassing_call(hook->number)->kind != MM_CALLS_MPROTECT)
		mm_patch_check_add(&hook->patch);
}

static bool arrives(const struct hook *hook)
{
	return hook->patch.function.original &&
	       mm_probe(hook->patch.function.address, hook->number, hook->probe);
}

/*
 * Another patcher's brk() or sbrk() cannot be called safely beside other threads, so the test of
 * its munmap() counts for them. UCX's make inline calls, but report them.
 */
static bool other_patcher_shows_break(const struct hook *hook)
{
	const char *owner = mm_patch_other_owner(&hook->patch);
	const char *other = hooks[MUNMAP].why ? NULL : mm_patch_other_owner(&hooks[MUNMAP].patch);
	bool owns_munmap = owner && other && !strcmp(owner, other);

	/* Where a later patcher has taken munmap(), there is nothing to test UCX with. */
	if (mm_ucx_subscribe_libc(&hook->patch, mm_calls_handle_ucx))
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
		return other_patcher_shows_break(hook);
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

static enum mm_status status_of(const struct hook *hook)
{
	if (hook->why == mm_patch_forbidden)
		return MM_FORBIDDEN;
	if (!hook->patch.function.original)
		return MM_BROKEN;
	return mm_patch_owner(&hook->patch) == MM_OTHER ? MM_OTHER_PATCHER : MM_UNPATCHABLE;
}

/* Patches each function that nobody owns, and tests that the calls of all of them arrive. */
static void install_all(void)
{
	const struct hook *unseen = NULL;

	for (size_t i = 0; i < MM_COUNT(hooks); i++)
		install(&hooks[i]);
	/* Whatever another patcher changes from here on fails the next patch check. */
	for (size_t i = 0; i < MM_COUNT(hooks); i++) {
		if (!hooks[i].absent)
			test(&hooks[i]);
		if (hooks[i].why && !unseen)
			unseen = &hooks[i];
	}
	mm_vma_cache_discard();
	complete = !unseen;
	if (unseen)
		mm_stats_source(MM_BY_MEMHOOKS, status_of(unseen), "%s(): %s", unseen->name,
				unseen->why);
	else
		mm_stats_source(MM_BY_MEMHOOKS, MM_RUNNING, "%s", "");
}

static bool is_hooked(uintptr_t address)
{
	for (size_t i = 0; i < MM_COUNT(hooks); i++)
		if (address - hooks[i].patch.function.address < hooks[i].patch.function.size)
			return true;
	return false;
}

static void start(void)
{
	static bool probed;
	bool was_complete = complete;

	if (!probed)
		mm_mprotect_releases = mm_probe_mprotect_copies();
	probed = true;
	install_all();
	if (complete && !scanned) {
		/* The loader comes first, so that no object can slip in after the scan. */
		loader_hooked = mm_loader_hook(is_hooked);
		scanned = true;
	}
	/* Under READ_IMPLIES_EXEC, the scan would take the patcher's view of a file for code. */
	mm_patch_done();
	/* The hooks see code being mapped and a ring being set up, but only from now on. */
	if (complete && !was_complete) {
		mm_objects_version++;
		mm_gpu_version++;
		mm_process_defer_scan();
		mm_code_scan();
		mm_code_find_io_uring();
	}
	mm_process_publish();
}

static void update(struct mm_coverage *coverage, bool first)
{
	enum mm_process_kind kind;

	if (!mm_source_chosen(MM_BY_MEMHOOKS)) {
		if (first)
			mm_stats_source(MM_BY_MEMHOOKS, MM_NOT_CHOSEN, "not chosen");
		return;
	}
	if (first || coverage->patches_changed)
		start();
	if (complete && mm_process_kind() == MM_SCANNING)
		mm_code_scan();
	kind = mm_process_kind();
	coverage->hooks = complete;
	coverage->loader = complete && loader_hooked;
	coverage->plain = complete && kind == MM_PLAIN;
	coverage->scanning = complete && kind == MM_SCANNING;
	coverage->unseen_calls = (uint8_t)mm_process_unseen_calls();
	if (!complete && mm_mprotect_releases)
		coverage->unseen_calls |= MM_CALLS_MPROTECT;
}

const struct mm_source mm_memhooks_source = {
	.update = update,
	.reset = mm_code_reset,
};
