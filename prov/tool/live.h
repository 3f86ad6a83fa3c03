/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the statistics of a running process through /proc, without stopping it. */
#pragma once

#include "cli.h"

/*
 * Fails with -ESRCH if the process is gone, -EACCES if we may not inspect it, -ENODATA if it has
 * no statistics, and -EPROTO if they are of another version of memmon.
 */
int mm_live_report(long pid, json_t **report);

/* The reports of all processes that we may inspect. */
json_t *mm_live_reports(void);

/* Adds to a report its share of mm_regions_by_thread(), which may be NULL. */
void mm_live_add_regions(json_t *report, const json_t *threads);
