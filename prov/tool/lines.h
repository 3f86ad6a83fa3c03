/* SPDX-License-Identifier: BSD-2-Clause */
/* The lines of a trace. Their names are documented in fi_memmon(1), and frozen. */
#pragma once

#include "cli.h"
#include "tool/trace/ring.h"

json_t *mm_event_line(const struct mm_event *event);

/* For the registration that `made` describes. */
json_t *mm_stale_line(const struct mm_event *made, const struct mm_event *release);
