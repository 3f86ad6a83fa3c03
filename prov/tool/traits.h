/* SPDX-License-Identifier: BSD-2-Clause */
/* The facts of a report in words, and processes grouped by them. */
#pragma once

#include "cli.h"

/* An entry of "sources" and of "symbols". Both return a string to free. */
char *mm_describe_source(const json_t *source);
char *mm_describe_symbol(const json_t *symbol);

/* Adds a process to `groups[key]`, which lists "ranks", and "pids" of those that have none. */
void mm_group_add(json_t *groups, const char *key, const json_t *report);
size_t mm_group_size(const json_t *group);

/* As in "ranks 0-3, 7" or "pid 812". Returns a string to free. */
char *mm_group_name(const json_t *group);

/* An array of the groups of processes that differ from the most in some respect. */
json_t *mm_differences(const json_t *reports);
