// SPDX-License-Identifier: BSD-2-Clause
/* Reads who a process is, and its place in a job, from the launcher's environment. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "record.h"

static const char *first_set(const char *const *names)
{
	for (; *names; names++) {
		const char *value = getenv(*names);

		if (value && *value)
			return value;
	}
	return "";
}

/* The whole number in a variable, or -1. */
static int32_t number_in(const char *name)
{
	const char *text = getenv(name) ?: "";
	char *end;
	long number = strtol(text, &end, 10);

	return *text && !*end && number >= 0 && number < INT32_MAX ? (int32_t)number : -1;
}

/* The size comes from the launcher that gave the rank: another's may be of an enclosing job. */
static void find_rank(struct mm_record *record)
{
	/* The launchers of MPI come before the batch system, whose values they may inherit. */
	static const struct {
		const char *rank, *size;
		bool size_is_optional;
	} launchers[] = {
		{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
		{ "PMIX_RANK", "OMPI_MCA_orte_ess_num_procs", true },
		{ "PMI_RANK", "PMI_SIZE" },
		{ "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE" },
		{ "PALS_RANKID", "PMI_SIZE" },
		{ "FLUX_TASK_RANK", "FLUX_JOB_SIZE" },
		{ "RANK", "WORLD_SIZE" },
		{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" },
	};

	record->rank = -1;
	record->size = 0;
	/* PMIx has no size but in an Open MPI 4 singleton; a later entry of that rank gives it. */
	for (size_t i = 0; i < MM_COUNT(launchers); i++) {
		int32_t rank = number_in(launchers[i].rank), size;

		if (rank < 0 || (record->rank >= 0 && rank != record->rank))
			continue;
		record->rank = rank;
		size = number_in(launchers[i].size);
		if (size <= rank && launchers[i].size_is_optional)
			continue;
		record->size = size > rank ? size : 0;
		return;
	}
}

/* Every rank must get the same step. Under Hydra, Slurm's step is that of a node's proxy. */
static void find_step(struct mm_record *record)
{
	const char *namespace = getenv("PMIX_NAMESPACE"), *step = getenv("SLURM_STEP_ID");

	if (!namespace && step && !getenv("MPI_LOCALRANKID") &&
	    number_in("SLURM_PROCID") == record->rank &&
	    number_in("SLURM_STEP_NUM_TASKS") == record->size && !getenv("WORLD_SIZE"))
		snprintf(record->step, sizeof(record->step), "%.40s.%.20s", record->job, step);
	else
		snprintf(record->step, sizeof(record->step), "%s", namespace ?: "");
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
	find_rank(record);
	find_step(record);
}
