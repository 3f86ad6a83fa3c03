/* SPDX-License-Identifier: BSD-2-Clause */
/* A process's report: one line of JSON. Its names are documented in fi_memmon(1), and frozen. */
#pragma once

#include "base/base.h"
#include "text.h"

#define MM_REPORT_KEY "memmon_report"
#define MM_REPORT_FORMAT 1
/* Enough if every byte of a record needed an escape. */
#define MM_REPORT_MAX (8 * sizeof(struct mm_record))

/* `ended` says how the process ends, or is NULL. Safe in a signal handler. */
void mm_report_format(struct mm_text *text, const struct mm_record *record, const char *ended);
