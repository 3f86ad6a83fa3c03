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
	if (coverage->plain)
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

/* The next miss stops the reader: its last sweep of the mappings must not race the program. */
void mm_uffd_process_is_plain(void)
{
	if (decide(&(struct mm_coverage){ .plain = true }) != MM_NOT_NEEDED ||
	    !mm_uffd_leave_watches_to_hooks())
		mm_table_flush(MM_BY_FLUSH, "the code scan has ended");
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

/* sources.c tells of a source that was named. */
static void warn_of_inline_calls(void)
{
	static bool warned;

	if (!warned && mm_stats->process == MM_BYPASSING &&
	    !(mm_settings()->named & MM_SOURCE(MM_BY_USERFAULTFD))) {
		memmon_private_warn("a release can be missed: %s %s, which only userfaultfd sees "
				    "(%s); FI_MEMMON_SOURCES=memhooks,import accepts that",
				    mm_stats->bypasser, mm_stats->bypass,
				    mm_stats->sources[MM_BY_USERFAULTFD].note);
		warned = true;
	}
}

static void warn_of_shortage(void)
{
	static bool warned;

	if (!warned && !(mm_settings()->named & MM_SOURCE(MM_BY_USERFAULTFD)))
		memmon_private_warn("registrations are not cached for now: this process needs "
				    "userfaultfd, which cannot start (%s)",
				    mm_stats->sources[MM_BY_USERFAULTFD].note);
	warned = true;
}

static void warn_of_hmm(void)
{
	static bool warned;

	if (!warned && mm_stats->process == MM_BYPASSING) {
		memmon_private_warn("registrations are not cached: %s %s, which only userfaultfd "
				    "sees, and NVIDIA's HMM refuses memory under that; set "
				    "FI_MEMMON_SOURCES=auto,userfaultfd if no GPU kernel uses "
				    "malloc()'s memory",
				    mm_stats->bypasser, mm_stats->bypass);
		warned = true;
	}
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
	if (next == MM_BESIDE_HMM && coverage->hooks) {
		coverage->refusal = MM_HMM;
		warn_of_hmm();
	} else if (next == MM_RUNNING && !coverage->userfaultfd && coverage->hooks &&
		   !coverage->plain) {
		if (progress == UNTRIED) {
			coverage->refusal = MM_NO_RESOURCES;
			warn_of_shortage();
		} else if (mm_uffd_has_reader()) {
			coverage->refusal = MM_TRY_AGAIN;
		} else {
			warn_of_inline_calls();
		}
	}
}

static void reset(void)
{
	mm_uffd_reset();
	mm_uffd_ranges_reset();
	decision = MM_NOT_STARTED;
	progress = UNTRIED;
	mm_uffd_forget_moves();
}

const struct mm_source mm_userfaultfd_source = {
	.update = update,
	.stop = stop,
	.reset = reset,
	.admit = mm_uffd_admit,
	.subscribe = mm_uffd_subscribe,
	.expire = mm_uffd_expire,
	.unsubscribe = mm_uffd_unsubscribe,
	.release = mm_uffd_ranges_release,
	.ranges = &mm_uffd_ranges,
	.valid = mm_uffd_valid,
	.mapped = mm_uffd_ranges_mapped,
};
