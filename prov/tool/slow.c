// SPDX-License-Identifier: BSD-2-Clause
/* Says why a job is slow. Each line is about the process that suffers most. */
#include "summary.h"

/* What befalls fewer than one lookup in this many is not worth a line. */
#define RARE 100
#define MAX_HINTS 4

/* The process with the most of a figure, unless it is rare even there. */
static const struct mm_process *sufferer(const struct mm_summary *summary, enum mm_figure figure)
{
	const struct mm_process *most = summary->most[figure];

	if (!most ||
	    most->figures[figure] < most->figures[MM_HITS] / RARE + most->figures[MM_MISSES] / RARE)
		return NULL;
	return most;
}

static const char *blame(const struct mm_process *process)
{
	if (!process->uses_userfaultfd)
		return "another process can change the buffers' pages; send from private memory";
	if (strstr(process->bypasser, "io_uring") || strstr(process->bypass, "io_uring"))
		return mm_phrase(
			"%s %s; for Julia and others that use libuv, set UV_USE_IO_URING=0",
			process->bypasser, process->bypass);
	if (*process->bypasser)
		return mm_phrase("%s %s; run without it if you can", process->bypasser,
				 process->bypass);
	if (process->odd & 1U << MM_BY_MEMHOOKS)
		return "memhooks does not run; \"fi_memmon check\" tells how to enable it";
	return "userfaultfd runs; leave it out of FI_MEMMON_SOURCES and FI_MR_CACHE_MONITOR";
}

const char **mm_hints(const struct mm_summary *summary)
{
	const struct mm_process *many = sufferer(summary, MM_EVICTED_FOR_COUNT);
	const struct mm_process *large = sufferer(summary, MM_EVICTED_FOR_SIZE);
	const struct mm_process *checking = sufferer(summary, MM_CHECKED_HITS);
	const struct mm_process *locking =
		summary->most[MM_MEMLOCK_FAILURES] ?: summary->most[MM_MEMLOCK_RETRIES];
	const int64_t *total = summary->total;
	const char **hints = mm_array(MAX_HINTS + 1, sizeof(*hints)), **next = hints;

	if (many)
		*next++ = mm_phrase("the cache is too small: %" PRId64
				    " evictions at its limit of %" PRId64
				    " entries; raise FI_MR_CACHE_MAX_COUNT",
				    total[MM_EVICTED_FOR_COUNT], many->figures[MM_MAX_COUNT]);
	if (large)
		*next++ = mm_phrase("the cache is too small: %" PRId64
				    " evictions at its limit of %s; raise FI_MR_CACHE_MAX_SIZE",
				    total[MM_EVICTED_FOR_SIZE],
				    mm_bytes(large->figures[MM_MAX_SIZE]));
	if (locking)
		*next++ =
			mm_phrase("locked memory ran out (limit: %s): entries were dropped %" PRId64
				  " times, and %" PRId64 " registrations failed; raise ulimit -l",
				  mm_bytes(locking->figures[MM_PINNED_LIMIT]),
				  total[MM_MEMLOCK_RETRIES], total[MM_MEMLOCK_FAILURES]);
	if (checking)
		*next++ = mm_phrase("%" PRId64 " hits cost a system call, because %s",
				    total[MM_CHECKED_HITS], blame(checking));
	return hints;
}
