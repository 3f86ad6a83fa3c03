/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions to libfabric. Each starts it, which fixes its settings for the life of the process. */
#pragma once

#include "loopback.h"

/* The folder in which libfabric looks for providers unless told another; to be freed, or NULL. */
char *mm_fabric_default_path(void);

/* Makes libfabric load its providers. */
void mm_fabric_load(void);

/* Connects the first verbs domain that can be connected to itself. */
int mm_fabric_connect(struct mm_loopback *loopback);
