/* SPDX-License-Identifier: BSD-2-Clause */
/* The writer's side of the ring. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "ring.h"

/* Returns whether this process is being traced. */
bool mm_post_ready(void);

/* Stamps an event and adds it. Safe in a hook. */
void mm_post(struct mm_event *event);

/* Keeps the end of a name that is too long, since that is where paths differ. Safe in a hook. */
#define MM_POST_NAME(array, name) mm_post_name(array, sizeof(array), name)
void mm_post_name(char *field, size_t size, const char *name);
