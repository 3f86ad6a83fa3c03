// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fails each system call, allocation and new thread of memmon's in turn, provider included, once or
 * from then on. The outcome may be no caching, but no stale hit, crash, hang or leak.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>

#include "kernel.h"
#include "process.h"
#include "rig.h"

static const struct setup {
	const char *sources;
	bool old_kernel, lasting;
} setups[] = {
	{ "auto" },	      { "auto", true },	       { "auto", .lasting = true },
	{ "memhooks", true }, { "userfaultfd", true },
};

static struct tally {
	_Atomic long requests, target, hit;
	long allocations, files;
	bool cached;
} * tally;

static const struct setup *setup;

/* These cannot fail on valid arguments, and a hook makes the last three on the program's behalf. */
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
	case SYS_mremap:
	case SYS_shmat:
		return false;
	case SYS_mmap:
		return request->args[3] & MAP_PRIVATE;
	default:
		return true;
	}
}

/* A lasting fault spares the reader's own two calls: without them a release could only hang. */
static bool fail_in_turn(struct request *request, long *result)
{
	long turn;

	if (!can_fail(request))
		return false;
	turn = ++tally->requests;
	if (turn == tally->target)
		tally->hit = request->nr;
	*result = -ENOMEM;
	return turn == tally->target ||
	       (setup->lasting && turn > tally->target && request->nr == tally->hit &&
		request->nr != SYS_read && request->nr != SYS_ppoll);
}

static void try_way(struct mm_loopback *loopback, const char *name)
{
	const struct mm_release *way = mm_releases;
	struct mm_buffer buffer;

	while (strcmp(way->name, name) != 0)
		way++;
	take_step(way->make, &buffer);
	tally->cached &=
		rig_prime(loopback, buffer.addr, buffer.len, 0) || !strcmp(name, "file-punch");
	take_step(way->replace, &buffer);
	if (!rig_current(loopback, buffer.addr, buffer.len))
		cases_fail("%s is stale after request %ld (number %ld) failed", name, tally->target,
			   tally->hit);
}

static void live_a_life(const void *unused)
{
	static struct fi_ops_mem_monitor ops = { sizeof(ops) };
	struct fid_mem_monitor runtime = { { FI_CLASS_MEM_MONITOR }, &ops };
	size_t files;
	struct mm_loopback loopback;

	alarm(20);
	intercept = fail_in_turn;
	/* It leaves at once: one that stayed would be trusted when all else had failed. */
	if (!rig_import(&runtime, 0))
		CHECK(!fi_close(&runtime.fid));
	rig_open(&loopback);
	try_way(&loopback, "munmap-part");
	try_way(&loopback, "munmap-shared");
	try_way(&loopback, "mremap-away");
	try_way(&loopback, "file-punch");
	intercept = NULL;
	mm_loopback_close(&loopback);
	/* What memmon keeps for good is known from the run without a fault. */
	files = count_entries("/proc/self/fd");
	if (!tally->target) {
		tally->files = (long)files;
		tally->allocations = allocations;
	}
	if ((long)files > tally->files || allocations > tally->allocations)
		cases_fail("%zu descriptors and %ld allocations are left after request %ld (number "
			   "%ld) failed",
			   files, allocations - tally->allocations, tally->target, tally->hit);
}

static void fail_each(const void *arg)
{
	long total, still_cached = 0;

	setup = arg;
	need_hooks();
	need_userfaultfd();
	cases_allow(100);
	setenv("FI_MEMMON_SOURCES", setup->sources, 1);
	if (setup->old_kernel)
		forbid_procmap_query();
	rig_load();
	capture_stderr();
	tally = mmap(NULL, sizeof(*tally), RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	tally->cached = true;
	CHECK(!cases_fork(live_a_life, NULL) && tally->cached);
	total = tally->requests;
	for (tally->target = 1; tally->target <= total; tally->target++) {
		int status;

		tally->requests = 0;
		tally->cached = true;
		status = cases_fork(live_a_life, NULL);
		if (status)
			cases_fail("status %#x after request %ld (number %ld) failed", status,
				   tally->target, tally->hit);
		still_cached += tally->cached;
	}
	printf("# %ld requests failed in turn; %ld runs still cached everything\n", total,
	       still_cached);
	CHECK(total > 20 && still_cached > 0 && still_cached < total);
}

__attribute__((constructor)) static void add_setups(void)
{
	for (const struct setup *s = setups; s < setups + MM_COUNT(setups); s++)
		cases_add(fail_each, s, "%s%s%s", s->sources, s->old_kernel ? ",no-query" : "",
			  s->lasting ? ",lasting" : "");
}
