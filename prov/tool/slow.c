// SPDX-License-Identifier: BSD-2-Clause
/* Says why a job is slow. Each line is about the process that suffers most. */
#include <inttypes.h>

#include "summary.h"

#define MAX_HINTS 4
/* What befalls fewer than one lookup in this many is not worth a line. */
#define RARE 100

/* The process with the most of a figure, unless it is rare even there. */
static const struct mm_process *sufferer(const struct mm_summary *summary, enum mm_figure figure)
{
	const struct mm_process *most = summary->most[figure];

	if (!most ||
	    most->figures[figure] < most->figures[MM_HITS] / RARE + most->figures[MM_MISSES] / RARE)
		return NULL;
	return most;
}

static struct mm_hint too_small(int64_t evictions, const char *limit, const char *setting)
{
	return (struct mm_hint){ "cache_too_small",
				 mm_phrase("the cache is too small: %" PRId64
					   " evictions at its limit of %s; raise %s",
					   evictions, limit, setting) };
}

static const char *blame(const struct mm_process *process)
{
	if (!process->uses_userfaultfd)
		return "the buffers map files; FI_MEMMON_FILES=on trusts them, which is safe if "
		       "nobody truncates them";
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

const struct mm_hint *mm_hints(const struct mm_summary *summary)
{
	struct mm_hint *hints = mm_array(MAX_HINTS + 1, sizeof(*hints)), *next = hints;
	const int64_t *total = summary->total;
	const struct mm_process *process;

	process = sufferer(summary, MM_EVICTED_FOR_COUNT);
	if (process)
		*next++ =
			too_small(total[MM_EVICTED_FOR_COUNT],
				  mm_phrase("%" PRId64 " entries", process->figures[MM_MAX_COUNT]),
				  "FI_MR_CACHE_MAX_COUNT");
	process = sufferer(summary, MM_EVICTED_FOR_SIZE);
	if (process)
		*next++ =
			too_small(total[MM_EVICTED_FOR_SIZE],
				  mm_bytes(process->figures[MM_MAX_SIZE]), "FI_MR_CACHE_MAX_SIZE");
	process = summary->most[MM_MEMLOCK_FAILURES] ?: summary->most[MM_MEMLOCK_RETRIES];
	if (process)
		*next++ = (struct mm_hint){
			"locked_memory",
			mm_phrase("locked memory ran out (limit: %s): entries were dropped %" PRId64
				  " times, and %" PRId64 " registrations failed; raise ulimit -l",
				  mm_bytes(process->pinned_limit), total[MM_MEMLOCK_RETRIES],
				  total[MM_MEMLOCK_FAILURES])
		};
	process = sufferer(summary, MM_CHECKED_HITS);
	if (process)
		*next = (struct mm_hint){
			"checked_hits", mm_phrase("%" PRId64 " hits cost a system call, because %s",
						  total[MM_CHECKED_HITS], blame(process))
		};
	return hints;
}
