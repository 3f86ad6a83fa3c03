// SPDX-License-Identifier: BSD-2-Clause
/* The ops table of the userfaultfd source, and when it runs. */
#include "uffd.h"

#define HMM_CHECK_INTERVAL (1000 * MM_MILLISECOND)

/* Under the control lock. */

static enum mm_status decision; /* MM_RUNNING if it should run */
static enum { UNTRIED, AVAILABLE, TRIED } progress; /* how far starting it has got */

/* HMM is in the open kernel modules only, and their parameter says "N" unless it is disabled. */
static bool read_hmm(void)
{
	char text[128];

	if (!mm_read_text("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", text,
			  sizeof(text)) ||
	    (text[0] != 'N' && text[0] != '0'))
		return false;
	return !mm_read_text("/proc/driver/nvidia/version", text, sizeof(text)) ||
	       strstr(text, "Open Kernel Module");
}

/* The first cuInit() on a node loads nvidia_uvm, so the answer can change. */
static bool hmm_is_on(void)
{
	static long next_check;
	static bool on;
	long now = mm_time(CLOCK_MONOTONIC_COARSE);

	if (now >= next_check) {
		on = read_hmm();
		next_check = now + HMM_CHECK_INTERVAL;
	}
	return on;
}

static enum mm_status decide(const struct mm_coverage *coverage)
{
	if (!mm_source_chosen(MM_BY_USERFAULTFD))
		return MM_NOT_CHOSEN;
	if (mm_settings()->named & MM_SOURCE(MM_BY_USERFAULTFD))
		return MM_RUNNING;
	/* Nothing is cached until the scan ends, so it neither starts nor stops for that. */
	if (coverage->plain || (coverage->hooks && coverage->scanning && decision != MM_RUNNING))
		return MM_NOT_NEEDED;
	return hmm_is_on() ? MM_BESIDE_HMM : MM_RUNNING;
}

static void stop(void)
{
	mm_uffd_stop();
	mm_table_listen(MM_BY_USERFAULTFD, false);
	decision = MM_NOT_STARTED;
	progress = UNTRIED;
}

static void act_on(enum mm_status next)
{
	static const char *const notes[] = {
		[MM_NOT_CHOSEN] = "not chosen",
		[MM_NOT_NEEDED] = "not needed: no code in the process bypasses libc",
		[MM_BESIDE_HMM] =
			"NVIDIA's HMM is on, and refuses memory that is registered with it",
	};

	if (decision == MM_RUNNING)
		stop();
	if (next == MM_BESIDE_HMM)
		mm_table_flush(MM_BY_FLUSH, "NVIDIA's HMM is on");
	decision = next;
	if (next != MM_RUNNING)
		mm_stats_source(MM_BY_USERFAULTFD, next, "%s", notes[next]);
}

/*
 * The reader starts with the first watch, since a thread makes unshare(CLONE_NEWUSER) fail. After a
 * shortage, the next watch tries again.
 */
static bool start(bool for_watch)
{
	struct mm_uffd_failure failure;

	if (progress != TRIED && for_watch) {
		failure = mm_uffd_start();
		mm_table_listen(MM_BY_USERFAULTFD, mm_uffd_running());
		progress = failure.is_shortage ? UNTRIED : TRIED;
	} else if (progress == UNTRIED) {
		failure = mm_uffd_probe();
		progress = !failure.why ? AVAILABLE : failure.is_shortage ? UNTRIED : TRIED;
	}
	return progress == AVAILABLE || mm_uffd_running();
}

/* Why a process that needs userfaultfd is not cached without it. */
static enum mm_reason reason_to_decline(void)
{
	if (decision == MM_BESIDE_HMM)
		return MM_HMM;
	if (progress == UNTRIED)
		return MM_NO_RESOURCES;
	return mm_uffd_has_reader() ? MM_TRY_AGAIN : MM_INLINE_CALL;
}

static void update(struct mm_coverage *coverage, bool first)
{
	enum mm_status next = decide(coverage);

	if (next != decision) {
		act_on(next);
	} else if (next == MM_RUNNING && mm_uffd_broken()) {
		/* The program has closed descriptors, perhaps that of /proc/self/maps too. */
		mm_vma_close();
		act_on(next);
	}
	coverage->userfaultfd = next == MM_RUNNING && start(coverage->for_watch);
	coverage->userfaultfd_shared = mm_uffd_takes_shared();
	if (next != MM_NOT_NEEDED)
		coverage->without_userfaultfd = (uint8_t)reason_to_decline();
}

/* PROCMAP_QUERY is as quick, and gives the mapping's bounds too. */
static bool knows_private(struct mm_range pages)
{
	return mm_uffd_running() && !mm_vma_can_query() && mm_uffd_knows_private(pages);
}

static void drain(void)
{
	mm_uffd_drain(100 * MM_MILLISECOND);
}

static void reset(void)
{
	mm_uffd_reset();
	mm_uffd_ranges_reset();
	decision = MM_NOT_STARTED;
	progress = UNTRIED;
}

const struct mm_source mm_userfaultfd_source = {
	.update = update,
	.stop = stop,
	.reset = reset,
	.knows_private = knows_private,
	.admit = mm_uffd_admit,
	.subscribe = mm_uffd_subscribe,
	.expire = mm_uffd_expire,
	.unsubscribe = mm_uffd_unsubscribe,
	.release = mm_uffd_ranges_release,
	.ranges = &mm_uffd_ranges,
	.valid = mm_uffd_valid,
	.drain = drain,
	.mapped = mm_uffd_mapped,
	.let_go = mm_uffd_let_go,
};
