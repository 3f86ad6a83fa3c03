/* SPDX-License-Identifier: BSD-2-Clause */
/* The report that a process writes as it ends. */
#pragma once

#include <stdbool.h>

/* Takes the value of FI_MEMMON_REPORT, or NULL. Returns whether that asks for a report. */
bool mm_report_at_exit(const char *setting);
