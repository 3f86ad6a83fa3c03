// SPDX-License-Identifier: BSD-2-Clause
#include "stats.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*_Atomic debug_log)(const char *line);

void mm_stats_source(enum mm_cause source, enum mm_status status, const char *format, ...)
{
	struct mm_source_state *state;
	va_list args;

	/* A forked child describes its sources when it starts them. */
	if (!memmon_private_record())
		return;
	state = &mm_stats->sources[source];
	va_start(args, format);
	vsnprintf(state->note, sizeof(state->note), format, args);
	va_end(args);
	/* A report at exit comes after this, and must not deny that there was an import. */
	if (source == MM_BY_IMPORT && state->status == MM_RUNNING && status != MM_RUNNING)
		snprintf(state->note, sizeof(state->note), "ran until its import or domain closed");
	state->status = status;
}

void mm_stats_symbol(const char *name, const char *owner, int seen)
{
	for (size_t i = 0; i < MM_MAX_SYMBOLS; i++) {
		struct mm_symbol_state *symbol = &mm_stats->symbols[i];

		if (symbol->name[0] && strcmp(symbol->name, name) != 0)
			continue;
		snprintf(symbol->name, sizeof(symbol->name), "%s", name);
		snprintf(symbol->owner, sizeof(symbol->owner), "%s", owner);
		symbol->seen = (uint32_t)seen;
		return;
	}
}

void mm_stats_process(enum mm_process_kind kind, const char *bypasser, const char *bypass)
{
	snprintf(mm_stats->bypasser, sizeof(mm_stats->bypasser), "%s", bypasser);
	snprintf(mm_stats->bypass, sizeof(mm_stats->bypass), "%s", bypass);
	mm_stats->process = kind;
}

void mm_stats_decline(enum mm_reason reason, const void *addr, size_t len, const char *what)
{
	mm_count(&mm_stats->declined[reason]);
}

void memmon_private_debug_to(void (*log)(const char *line))
{
	debug_log = log;
}

void mm_debug(const char *format, ...)
{
	void (*log)(const char *line) = debug_log;
	char line[400];
	va_list args;

	if (!log)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	log(line);
}
