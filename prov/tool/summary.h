/* SPDX-License-Identifier: BSD-2-Clause */
/* Many processes' reports as one: the JSON that run, stat and report print, and its tables. */
#pragma once

#include "cli.h"

/* Takes over an array of reports. */
json_t *mm_summary(json_t *reports);

/* Whether memmon went unused somewhere, or a process aborted, differs or is missing. */
bool mm_summary_has_finding(const json_t *summary);

/* The table of processes is left out if it would be longer than `max_rows`. */
void mm_summary_print(FILE *out, const json_t *summary, size_t max_rows);
void mm_processes_print(FILE *out, const json_t *reports, bool heading);
