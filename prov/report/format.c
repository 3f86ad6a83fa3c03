// SPDX-License-Identifier: BSD-2-Clause
#include "format.h"

static const char *const reason_names[MM_REASONS] = {
	[MM_FILE_SYSTEM] = "file_system",
	[MM_DEVICE] = "device",
	[MM_NO_HANDLE] = "no_handle",
	[MM_FILE_LIMIT] = "file_limit",
	[MM_GPU_MEMORY] = "gpu_memory",
	[MM_MANAGED_MEMORY] = "managed_memory",
	[MM_HMM] = "hmm",
	[MM_NO_SOURCE] = "no_source",
	[MM_BAD_SETTING] = "bad_setting",
	[MM_UNMAPPED] = "unmapped",
	[MM_FILE_BACKED] = "file_backed",
	[MM_SYSTEM_V] = "system_v",
	[MM_LOADER] = "library_data",
	[MM_VALGRIND_HEAP] = "valgrind_heap",
	[MM_KERNEL_REFUSED] = "kernel_refused",
	[MM_OTHER_USERFAULTFD] = "other_userfaultfd",
	[MM_MAP_COUNT] = "map_count",
	[MM_NO_RESOURCES] = "no_resources",
	[MM_PURGE_PENDING] = "settling",
	[MM_IMPORTER_REFUSED] = "importer_refused",
};

/* A record from another process may lack a terminator anywhere. */
#define STRING(text, name, array) string(text, name, array, sizeof(array))

static void key(struct mm_text *text, const char *name, size_t max)
{
	if (text->bytes[text->len - 1] != '{')
		mm_text_char(text, ',');
	mm_text_quote(text, name, max);
	mm_text_char(text, ':');
}

static void literal(struct mm_text *text, const char *name, const char *value)
{
	key(text, name, SIZE_MAX);
	mm_text_add(text, value);
}

static void number(struct mm_text *text, const char *name, uint64_t value)
{
	key(text, name, SIZE_MAX);
	mm_text_number(text, value);
}

static void string(struct mm_text *text, const char *name, const char *value, size_t max)
{
	key(text, name, SIZE_MAX);
	if (value && *value)
		mm_text_quote(text, value, max);
	else
		mm_text_add(text, "null");
}

static void counters(struct mm_text *text, const char *name, const char *const *names,
		     const _Atomic uint64_t *values, size_t count)
{
	literal(text, name, "{");
	for (size_t i = 0; i < count; i++)
		number(text, names[i], values[i]);
	mm_text_char(text, '}');
}

static void sources(struct mm_text *text, const struct mm_source_state *states)
{
	literal(text, "sources", "{");
	for (size_t i = 0; i < MM_SOURCES; i++) {
		/* Neither running nor excused: it was never started. */
		if (states[i].status != MM_RUNNING && !states[i].note[0])
			continue;
		literal(text, mm_cause_names[i], "{");
		literal(text, "running", states[i].status == MM_RUNNING ? "true" : "false");
		STRING(text, "note", states[i].note);
		mm_text_char(text, '}');
	}
	mm_text_char(text, '}');
}

static void symbols(struct mm_text *text, const struct mm_symbol_state *states)
{
	literal(text, "symbols", "{");
	for (size_t i = 0; i < MM_MAX_SYMBOLS && states[i].name[0]; i++) {
		key(text, states[i].name, sizeof(states[i].name));
		mm_text_char(text, '{');
		STRING(text, "owner", states[i].owner);
		literal(text, "seen", states[i].seen ? "true" : "false");
		mm_text_char(text, '}');
	}
	mm_text_char(text, '}');
}

static const char *why_unused(const struct mm_record *record, uint64_t misses)
{
	if (record->aside[0])
		return record->aside;
	if (record->loaded && !record->started)
		return "no domain with a registration cache was opened: either no domain at all, "
		       "or "
		       "one of a provider that has no cache, such as tcp";
	if (!record->loaded && record->traced)
		return "libfabric did not load the plugin; the counts are those of the trace";
	if (misses)
		return NULL;
	return record->loaded ? "no memory was registered through the cache"
			      : "libfabric did not load the plugin, and nothing was watched";
}

void mm_report_format(struct mm_text *text, const struct mm_record *record, const char *ended)
{
	const struct mm_stats *stats = &record->stats;
	uint64_t misses = stats->watches;

	for (size_t i = 0; i < MM_REASONS; i++)
		misses += stats->declined[i];
	mm_text_char(text, '{');
	number(text, MM_REPORT_KEY, MM_REPORT_FORMAT);
	STRING(text, "job", record->job);
	if (record->rank < 0)
		literal(text, "rank", "null");
	else
		number(text, "rank", (uint64_t)record->rank);
	STRING(text, "host", record->host);
	number(text, "pid", (uint32_t)record->pid);
	STRING(text, "program", record->program);
	string(text, "ended", ended, SIZE_MAX);
	string(text, "unused", why_unused(record, misses), sizeof(record->aside));
	number(text, "hits", mm_stats_hits(stats));
	number(text, "misses", misses);
	counters(text, "invalidated", mm_cause_names, stats->invalidated, MM_CAUSES);
	counters(text, "declined", reason_names, stats->declined, MM_REASONS);
	sources(text, stats->sources);
	symbols(text, stats->symbols);
	mm_text_add(text, "}\n");
}
