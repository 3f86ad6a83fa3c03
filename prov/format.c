// SPDX-License-Identifier: BSD-2-Clause
#include "common.h"

const char *mm_role_name(enum mm_role role)
{
	static const char *const names[MM_ROLES] = {
		[MM_ROLE_NOT_LOADED] = "not_loaded",
		[MM_ROLE_MONITOR] = "monitor",
		[MM_ROLE_OFF] = "off",
		[MM_ROLE_CACHE_DISABLED] = "cache_disabled",
		[MM_ROLE_KDREG2] = "kdreg2",
		[MM_ROLE_HFI1] = "hfi1",
		[MM_ROLE_EARLIER_IMPORT] = "earlier_import",
		[MM_ROLE_OLD_LIBFABRIC] = "old_libfabric",
		[MM_ROLE_EMBEDDED_LIBFABRIC] = "embedded_libfabric",
		[MM_ROLE_SECOND_LIBFABRIC] = "second_libfabric",
		[MM_ROLE_SEPARATE_PROVIDER] = "separate_provider",
	};

	return role < MM_ROLES ? names[role] : "unknown";
}

const char *mm_status_name(enum mm_status status)
{
	static const char *const names[MM_STATUSES] = {
		[MM_NOT_STARTED] = "not_started", [MM_RUNNING] = "running",
		[MM_NOT_CHOSEN] = "not_chosen",	  [MM_NOT_NEEDED] = "not_needed",
		[MM_NOT_BUILT] = "not_built",	  [MM_FORBIDDEN] = "forbidden",
		[MM_OLD_KERNEL] = "old_kernel",	  [MM_OTHER_PATCHER] = "other_patcher",
		[MM_UNPATCHABLE] = "unpatchable", [MM_BESIDE_HMM] = "beside_hmm",
		[MM_BROKEN] = "broken",		  [MM_FINISHED] = "finished",
	};

	return status < MM_STATUSES ? names[status] : "unknown";
}

bool mm_sources_suffice(const struct mm_stats *stats)
{
	uint32_t kernel = stats->sources[MM_BY_USERFAULTFD].status;

	return stats->sources[MM_BY_MEMHOOKS].status == MM_RUNNING &&
	       (stats->process == MM_PLAIN || kernel == MM_RUNNING || kernel == MM_NOT_NEEDED);
}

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
	/* Jansson reads no larger number. */
	mm_text_number(text, value > INT64_MAX ? INT64_MAX : value);
}

static void number_or_null(struct mm_text *text, const char *name, uint64_t value, bool known)
{
	if (known)
		number(text, name, value);
	else
		literal(text, name, "null");
}

static void boolean(struct mm_text *text, const char *name, bool value)
{
	literal(text, name, value ? "true" : "false");
}

static void string(struct mm_text *text, const char *name, const char *value, size_t max)
{
	key(text, name, SIZE_MAX);
	if (value && *value)
		mm_text_quote(text, value, max);
	else
		mm_text_add(text, "null");
}

static void counters(struct mm_text *text, const struct mm_stats *stats)
{
	literal(text, "invalidated", "{");
	for (size_t i = 0; i < MM_CAUSES; i++)
		number(text, mm_cause_names[i], stats->invalidated[i]);
	mm_text_char(text, '}');
	literal(text, "declined", "{");
	for (enum mm_reason reason = 0; reason < MM_REASONS; reason++)
		number(text, mm_reason_name(reason), stats->declined[reason]);
	mm_text_char(text, '}');
}

static void offenders(struct mm_text *text, const struct mm_offender *table)
{
	literal(text, "offenders", "[");
	for (size_t i = 0; i < MM_MAX_OFFENDERS && table[i].count; i++) {
		mm_text_add(text, i ? ",{" : "{");
		string(text, "reason", mm_reason_name(table[i].reason), SIZE_MAX);
		STRING(text, "what", table[i].what);
		number(text, "count", table[i].count);
		number(text, "bytes", table[i].bytes);
		mm_text_char(text, '}');
	}
	mm_text_char(text, ']');
}

static void sources(struct mm_text *text, const struct mm_source_state *states)
{
	literal(text, "sources", "{");
	for (size_t i = 0; i < MM_SOURCES; i++) {
		if (states[i].status == MM_NOT_STARTED)
			continue;
		literal(text, mm_cause_names[i], "{");
		boolean(text, "running", states[i].status == MM_RUNNING);
		string(text, "status", mm_status_name(states[i].status), SIZE_MAX);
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
		boolean(text, "seen", states[i].seen);
		mm_text_char(text, '}');
	}
	mm_text_char(text, '}');
}

static const char *why_unused(const struct mm_record *record, uint64_t misses)
{
	bool loaded = record->role != MM_ROLE_NOT_LOADED;

	if (record->role > MM_ROLE_MONITOR)
		return record->why;
	if (loaded && !record->started)
		return "no domain with a registration cache was opened: either no domain at all, "
		       "or one of a provider that has no cache, such as tcp";
	if (!loaded && record->traced)
		return "libfabric did not load the plugin; the counts are those of the trace";
	if (misses)
		return NULL;
	return loaded ? "no memory was registered through the cache"
		      : "libfabric did not load the plugin, and nothing was watched";
}

/* The values of "protection" in fi_memmon(1). */
static const char *protection(const struct mm_record *record)
{
	const struct mm_stats *stats = &record->stats;
	/* Without a domain or a trace, watches are those of a client's own cache. */
	bool has_client = stats->watches && !record->started && !record->traced;
	const char *if_exposed = has_client && !mm_sources_suffice(stats) ? "partial" : NULL;

	switch (record->role) {
	case MM_ROLE_MONITOR:
		break;
	case MM_ROLE_CACHE_DISABLED:
		return if_exposed ?: "uncached";
	case MM_ROLE_KDREG2:
		return if_exposed ?: "kdreg2";
	case MM_ROLE_NOT_LOADED:
		return if_exposed ?: has_client ? "full" : "none";
	default:
		return "none";
	}
	if (!record->started)
		return if_exposed ?: "idle";
	if (mm_sources_suffice(stats))
		return "full";
	if (!stats->watches)
		return "uncached";
	/* Beside NVIDIA's HMM, a process stops caching when it turns out to be bypassing. */
	if (stats->sources[MM_BY_USERFAULTFD].status == MM_BESIDE_HMM &&
	    stats->sources[MM_BY_MEMHOOKS].status == MM_RUNNING)
		return "uncached";
	return "partial";
}

static void identity(struct mm_text *text, const struct mm_record *record)
{
	STRING(text, "job", record->job);
	STRING(text, "step", record->step);
	number_or_null(text, "rank", (uint64_t)record->rank, record->rank >= 0);
	number_or_null(text, "size", (uint64_t)record->size, record->size > 0);
	STRING(text, "host", record->host);
	number(text, "pid", (uint32_t)record->pid);
	boolean(text, "forked", record->forked);
	STRING(text, "program", record->program);
	STRING(text, "libfabric", record->libfabric);
}

static void process(struct mm_text *text, const struct mm_stats *stats)
{
	static const char *const kinds[] = {
		[MM_SCANNING] = "scanning", [MM_PLAIN] = "plain", [MM_BYPASSING] = "bypassing"
	};

	string(text, "process", stats->process < MM_COUNT(kinds) ? kinds[stats->process] : NULL,
	       SIZE_MAX);
	STRING(text, "bypasser", stats->bypasser);
	STRING(text, "bypass", stats->bypass);
}

static void pinned(struct mm_text *text, const struct mm_record *record)
{
	uint64_t cached = record->stats.peak_pinned;

	number(text, "peak_pinned", cached > record->vm_pin ? cached : record->vm_pin);
	/* Before 2.1, libfabric does not tell its monitor when it evicts an entry. */
	boolean(text, "peak_includes_evicted",
		cached > record->vm_pin && record->libfabric_version &&
			record->libfabric_version < (2 << 16 | 1));
	number_or_null(text, "pinned_limit", record->pinned_limit,
		       record->pinned_limit <= INT64_MAX);
}

void mm_report_format(struct mm_text *text, const struct mm_record *record, const char *ended)
{
	const struct mm_stats *stats = &record->stats;
	uint64_t misses = mm_stats_misses(stats);

	mm_text_char(text, '{');
	number(text, MM_REPORT_KEY, MM_REPORT_FORMAT);
	identity(text, record);
	string(text, "ended", ended, SIZE_MAX);
	string(text, "protection", protection(record), SIZE_MAX);
	string(text, "role", mm_role_name(record->role), SIZE_MAX);
	string(text, "unused", why_unused(record, misses), sizeof(record->why));
	process(text, stats);
	number(text, "hits", mm_stats_hits(stats));
	number(text, "misses", misses);
	pinned(text, record);
	counters(text, stats);
	offenders(text, stats->offenders);
	sources(text, stats->sources);
	symbols(text, stats->symbols);
	mm_text_add(text, "}\n");
}
