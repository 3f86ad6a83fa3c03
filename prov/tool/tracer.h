/* SPDX-License-Identifier: BSD-2-Clause */
/* The reader's side of trace/ring.h: writes a trace of our descendants to a file. */
#pragma once

#include "cli.h"

/* Exits if the file cannot be written. */
void mm_tracer_start(const char *path);

/* Writes some of what has arrived, and returns whether there was anything. */
bool mm_tracer_drain(void);

/* Writes the rest, and returns the "trace" member of the summary. */
json_t *mm_tracer_finish(void);
void mm_tracer_print(FILE *out, const json_t *trace);
