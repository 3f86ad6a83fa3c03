/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects that the program has loaded. */
#pragma once

#include <stdbool.h>

/* Changes whenever one is loaded or unloaded, and is never 0. */
unsigned long long mm_objects_generation(void);

bool mm_objects_named(const char *path, const char *prefix);

/*
 * Visits each whose file name starts with `prefix`, once it is fully loaded, and with a handle
 * that keeps it so meanwhile. Loads nothing. Returns 0 or -ENOMEM.
 */
int mm_objects_each(const char *prefix, void (*visit)(void *handle, const char *path));
