// SPDX-License-Identifier: BSD-2-Clause
#include "record.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void (*_Atomic debug_log)(const char *line);

void mm_stats_source(enum mm_cause source, enum mm_status status, const char *format, ...)
{
	struct mm_source_state *state;
	va_list args;

	/* A forked child describes its sources when it starts them. */
	if (!mm_record_is_own())
		return;
	state = &mm_stats->sources[source];
	va_start(args, format);
	vsnprintf(state->note, sizeof(state->note), format, args);
	va_end(args);
	/* The report at exit comes after a runtime has closed its import. */
	if (source == MM_BY_IMPORT && status != MM_RUNNING &&
	    (state->status == MM_RUNNING || state->status == MM_FINISHED)) {
		snprintf(state->note, sizeof(state->note), "ran until its import or domain closed");
		status = MM_FINISHED;
	}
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

/* An offender that is not in the table replaces the one with the fewest bytes. */
static void add_offender(enum mm_reason reason, size_t len, const char *what)
{
	struct mm_offender *offenders = mm_stats->offenders, *smallest = offenders;
	size_t size = strlen(what) + 1, kept = mm_min(size, sizeof(offenders->what));

	what += size - kept;
	for (struct mm_offender *o = offenders; o < offenders + MM_MAX_OFFENDERS; o++) {
		if (o->count && o->reason == reason && !strcmp(o->what, what)) {
			o->count++;
			o->bytes += len;
			return;
		}
		if (o->bytes < smallest->bytes)
			smallest = o;
	}
	*smallest = (struct mm_offender){ .count = 1, .bytes = len, .reason = reason };
	memcpy(smallest->what, what, kept);
}

void mm_stats_decline(enum mm_reason reason, const void *addr, size_t len, const char *what)
{
	mm_count(&mm_stats->declined[reason]);
	if (!atomic_exchange_explicit(&mm_stats->offenders_busy, true, memory_order_acquire)) {
		add_offender(reason, len, what ?: "");
		atomic_store_explicit(&mm_stats->offenders_busy, false, memory_order_release);
	}
	if (debug_log)
		mm_debug("declined %zu bytes at %p as %s%s%s", len, addr, mm_reason_name(reason),
			 what && *what ? ": " : "", what ?: "");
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
