/* SPDX-License-Identifier: BSD-2-Clause */
/* Follows a trace to know which registrations hold pages, and which a release leaves stale. */
#pragma once

#include "tool/trace/ring.h"

/* Calls `stale` with the event that made each registration which `event` leaves stale. */
void mm_pinned_follow(const struct mm_event *event,
		      void (*stale)(const struct mm_event *made, const struct mm_event *release));

void mm_pinned_forget_all(void);
