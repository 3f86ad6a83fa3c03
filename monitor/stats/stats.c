// SPDX-License-Identifier: BSD-2-Clause
#include "stats.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

static struct mm_stats own;
struct mm_stats *mm_stats = &own;

void mm_stats_reset(void)
{
	memset(mm_stats, 0, offsetof(struct mm_stats, sources));
}

void mm_stats_source(enum mm_cause source, int running, const char *format, ...)
{
	struct mm_source_state *state = &mm_stats->sources[source];
	va_list args;

	va_start(args, format);
	vsnprintf(state->note, sizeof(state->note), format, args);
	va_end(args);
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
