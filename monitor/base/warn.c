// SPDX-License-Identifier: BSD-2-Clause
/* The few messages that a user must see without asking for a log. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "output.h"
#include "range.h"

/* The launchers of MPI come before the batch system, whose value they may have inherited. */
static bool first_on_node(void)
{
	static const char *const names[] = {
		"OMPI_COMM_WORLD_LOCAL_RANK",
		"MPI_LOCALRANKID",
		"MV2_COMM_WORLD_LOCAL_RANK",
		"PALS_LOCAL_RANKID",
		"PMI_LOCAL_RANK",
		"FLUX_TASK_LOCAL_ID",
		"LOCAL_RANK",
		"SLURM_LOCALID",
	};

	for (size_t i = 0; i < MM_COUNT(names); i++) {
		const char *rank = getenv(names[i]);

		if (rank && *rank)
			return strtol(rank, NULL, 10) == 0;
	}
	return true;
}

void memmon_private_warn(const char *format, ...)
{
	char text[600], line[sizeof(text) + 16];
	va_list args;

	if (!first_on_node())
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	mm_make_plain(text);
	snprintf(line, sizeof(line), "memmon: %s\n", text);
	mm_write(STDERR_FILENO, line, strlen(line));
}
