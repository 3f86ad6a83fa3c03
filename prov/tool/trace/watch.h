/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps memmon's sources running, and watches what is registered: userfaultfd sees nothing else. */
#pragma once

#include <stdbool.h>

#include "ring.h"

/* `event` describes a registration that pins its pages. Both keep errno. */
void mm_watch_add(const void *mr, const struct mm_event *event);

/* Returns whether the registration was known. */
bool mm_watch_remove(const void *mr);
