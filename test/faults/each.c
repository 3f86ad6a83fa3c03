// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fails each system call, allocation and new thread of memmon's in turn, provider included, once or
 * from then on. The outcome may be no caching, but no stale hit, crash, hang or leak.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>

#include "domain.h"
#include "kernel.h"
#include "process.h"
#include "standin.h"

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .no_query = true },
	{ "auto", .bypassing = true },
	{ "auto", .bypassing = true, .no_query = true },
	{ "memhooks", .no_query = true },
	{ "userfaultfd", .no_query = true },
};

static struct tally {
	_Atomic long requests, target, hit;
	_Atomic long allocations, files;
	bool cached;
} * tally;

static bool lasting, opening;

/*
 * The program's calls of mmap() are made by a hook too. It maps no such memory without an address.
 */
static bool is_memmons_own(const struct request *request)
{
	return (request->args[3] & ~MAP_POPULATE) == PRIVATE &&
	       ((request->args[2] & PROT_EXEC) || (!request->args[0] && request->args[2] == RW));
}

/* These cannot fail on valid arguments, and hooks make the others on the program's behalf. */
static bool can_fail(const struct request *request)
{
	switch (request->nr) {
	case SYS_close:
	case SYS_futex:
	case SYS_sched_yield:
	case SYS_getpid:
	case SYS_fstat:
	case SYS_fcntl:
	case SYS_brk:
	case SYS_shmat:
		return false;
	case SYS_mremap:
		return !request->args[1];
	case SYS_mmap:
		return is_memmons_own(request) || request->args[3] == (PRIVATE | MAP_NORESERVE);
	case SYS_mprotect:
		return (request->args[2] & PROT_EXEC) || request->args[2] == PROT_NONE ||
		       request->args[1] == (long)PAGE;
	default:
		return true;
	}
}

/* The code scan repeats the same calls for each library. Beyond the first, a sample is enough. */
static bool is_repetition(const struct request *request)
{
	static _Atomic unsigned int seen[512];
	unsigned int count = ++seen[(size_t)request->nr % MM_COUNT(seen)];

	return opening && count > 8 && count % 37;
}

/* A lasting fault spares the reader's own two calls: without them a release could only hang. */
static bool fail_in_turn(struct request *request, long *result)
{
	long turn;

	/*
	 * The first run finds what memmon keeps at most: unable to test mprotect(), it hooks that.
	 */
	if (!tally->files && request->nr == SYS_vmsplice) {
		*result = -ENOMEM;
		return true;
	}
	if (!can_fail(request))
		return false;
	turn = is_repetition(request) ? -1 : ++tally->requests;
	if (turn == tally->target)
		tally->hit = request->nr;
	*result = -ENOMEM;
	return turn == tally->target ||
	       (lasting && tally->target && tally->requests >= tally->target &&
		request->nr == tally->hit && request->nr != SYS_read && request->nr != SYS_ppoll);
}

static void try_release(struct mm_loopback *loopback, const char *name)
{
	const struct mm_release *release = mm_releases;
	struct mm_buffer buffer;

	while (strcmp(release->name, name) != 0)
		release++;
	run_step(release->make, &buffer);
	tally->cached &= domain_caches(loopback, buffer.addr, buffer.len, 0);
	run_step(release->replace, &buffer);
	if (!domain_is_current(loopback, buffer.addr, buffer.len))
		cr_fatal("%s is stale after request %ld (number %ld) failed", name, tally->target,
			 tally->hit);
}

static void open_use_and_close(const void *unused)
{
	static struct fi_ops_mem_monitor ops = { sizeof(ops) };
	struct fid_mem_monitor runtime = { { FI_CLASS_MEM_MONITOR }, &ops };
	size_t files;
	struct mm_loopback loopback;
	int ret;

	alarm(20);
	intercept = fail_in_turn;
	/* It leaves at once: one that stayed would be trusted when all else had failed. */
	if (!import_monitor(&runtime, 0))
		cr_assert(zero(int, fi_close(&runtime.fid)));
	opening = true;
	ret = standin_open(&loopback);
	opening = false;
	/* As in verbs itself, a fabric or a domain that cannot be allocated is an error. */
	if (ret == -FI_ENOMEM && tally->hit == ALLOCATION) {
		tally->cached = false;
		return;
	}
	cr_assert(zero(int, ret), "%s", loopback.failed);
	try_release(&loopback, "munmap-part");
	try_release(&loopback, "munmap-shared");
	try_release(&loopback, "mremap-away");
	try_release(&loopback, "file-punch");
	try_release(&loopback, "file-truncate");
	intercept = NULL;
	mm_loopback_close(&loopback);
	/* What memmon keeps for good is known from the run without a fault. */
	files = count_entries("/proc/self/fd");
	if (!tally->target) {
		tally->files = (long)files;
		tally->allocations = tally->allocations ?: allocations;
	}
	if ((long)files > tally->files || allocations > tally->allocations)
		cr_fatal("%zu descriptors and %ld allocations are left after request %ld (number "
			 "%ld) failed",
			 files, allocations - tally->allocations, tally->target, tally->hit);
}

static void fail_each(const struct variant *variant)
{
	long total, still_cached = 0;

	need_hooks();
	need_userfaultfd_on_shared();
	/* With a sanitizer's runtime it would only repeat the bypassing variant, and slowly. */
	if (!strcmp(variant->sources, "auto") && !variant->bypassing)
		need_no_sanitizer();
	variant_apply(variant);
	load_providers();
	capture_stderr();
	tally = mmap(NULL, sizeof(*tally), RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	tally->cached = true;
	cr_assert(zero(int, cases_fork(open_use_and_close, NULL)));
	tally->requests = 0;
	cr_assert(zero(int, cases_fork(open_use_and_close, NULL)));
	cr_assert(tally->cached);
	total = tally->requests;
	for (tally->target = 1; tally->target <= total; tally->target++) {
		int status;

		tally->requests = 0;
		tally->cached = true;
		status = cases_fork(open_use_and_close, NULL);
		if (status)
			cr_fatal("status %#x after request %ld (number %ld) failed", status,
				 tally->target, tally->hit);
		still_cached += tally->cached;
	}
	printf("# %ld requests failed in turn; %ld runs still cached everything\n", total,
	       still_cached);
	cr_assert(gt(long, total, 20));
	cr_assert(gt(long, still_cached, 0));
	cr_assert(lt(long, still_cached, total));
}

VARIANTS(each, once, setups)
ParameterizedTest(struct variant *variant, each, once)
{
	fail_each(variant);
}

VARIANTS(each, lasting, both_kinds)
ParameterizedTest(struct variant *variant, each, lasting)
{
	lasting = true;
	fail_each(variant);
}
