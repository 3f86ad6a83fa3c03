// SPDX-License-Identifier: BSD-2-Clause
#include "stats.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "record.h"

void mm_stats_source(enum mm_cause source, int running, const char *format, ...)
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
	if (source == MM_BY_IMPORT && state->running && !running)
		snprintf(state->note, sizeof(state->note), "ran until its import or domain closed");
	state->running = (uint32_t)running;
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
