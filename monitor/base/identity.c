// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "stats.h"

static const char *first_set(const char *const *names)
{
	for (; *names; names++) {
		const char *value = getenv(*names);

		if (value && *value)
			return value;
	}
	return "";
}

static int32_t rank(void)
{
	/* The launchers of MPI come before the batch system, whose value they may inherit. */
	static const char *const names[] = { "OMPI_COMM_WORLD_RANK",
					     "PMIX_RANK",
					     "PMI_RANK",
					     "MV2_COMM_WORLD_RANK",
					     "PALS_RANKID",
					     "FLUX_TASK_RANK",
					     "RANK",
					     "SLURM_PROCID",
					     NULL };
	const char *text = first_set(names);
	char *end;
	long number = strtol(text, &end, 10);

	return *text && !*end && number >= 0 && number < INT32_MAX ? (int32_t)number : -1;
}

void mm_record_identify(struct mm_record *record)
{
	static const char *const jobs[] = { "SLURM_JOB_ID", "PBS_JOBID",      "LSB_JOBID",
					    "FLUX_JOB_ID",  "PMIX_NAMESPACE", NULL };

	snprintf(record->magic, sizeof(record->magic), "%s", MM_RECORD_MAGIC);
	snprintf(record->program, sizeof(record->program), "%s", program_invocation_short_name);
	snprintf(record->job, sizeof(record->job), "%s", first_set(jobs));
	gethostname(record->host, sizeof(record->host) - 1);
	record->pid = getpid();
	record->rank = rank();
}
