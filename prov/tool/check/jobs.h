/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs each experiment in a process of its own, since it may crash, hang or patch libc. */
#pragma once

#include <stddef.h>

#include "base/base.h"

enum mm_outcome {
	MM_SEEN, /* cached, and not served after the release */
	MM_UNCACHED,
	MM_UNSUPPORTED, /* this machine cannot release memory that way */
	/* From here on, findings. */
	MM_STALE,
	MM_HUNG,
	MM_CRASHED,
	MM_FAILED,
};

/* Shared with the child. */
struct mm_job {
	enum mm_outcome (*run)(struct mm_job *job);
	const void *subject, *setting;
	pid_t pid;
	enum mm_outcome outcome;
	char text[1024]; /* why it failed, or the answer to a question */
	struct mm_record record;
};

/* Zeroed, and never freed. */
struct mm_job *mm_jobs_create(size_t count);
void mm_jobs_run(struct mm_job *jobs, size_t count);

/* In the child: notes what went wrong, and returns MM_FAILED. */
enum mm_outcome mm_job_fail(struct mm_job *job, const char *step, const char *why);
