// SPDX-License-Identifier: BSD-2-Clause
#include "common.h"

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

static void state(struct mm_text *text, const struct mm_record *record)
{
	enum mm_why why = mm_judge(record), noted = mm_noted(record);
	const struct mm_meaning *meaning = &mm_meanings[why];
	const struct mm_notes *notes = mm_notes(record);
	const char *words = why == noted && notes->words[0] ? notes->words : meaning->words;
	bool used = meaning->verdict == MM_PROTECTED || why == MM_WHY_PARTIAL;

	string(text, "protection", meaning->protection, SIZE_MAX);
	string(text, "role", meaning->role ?: mm_meanings[noted].role, SIZE_MAX);
	string(text, "unused", used ? NULL : words, sizeof(notes->words));
	string(text, "not_monitor",
	       why == MM_WHY_OWN_CACHE && !notes->verbs_alone ? notes->words : NULL,
	       sizeof(notes->words));
}

static void cache(struct mm_text *text, const struct mm_cache_stats *stats)
{
	literal(text, "cache", "{");
	number(text, "domains", stats->domains);
	STRING(text, "why_not", stats->why_not);
	number(text, "max_count", stats->max_count);
	number(text, "max_size", stats->max_size);
	number(text, "evicted_for_count", stats->evicted_for_count);
	number(text, "evicted_for_size", stats->evicted_for_size);
	number(text, "memlock_retries", stats->memlock_retries);
	number(text, "memlock_failures", stats->memlock_failures);
	mm_text_char(text, '}');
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
	STRING(text, "libfabric", mm_notes(record)->libfabric);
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
	uint32_t version = mm_notes(record)->libfabric_version;

	number(text, "peak_pinned", cached > record->vm_pin ? cached : record->vm_pin);
	/* Before 2.1, libfabric does not tell its monitor when it evicts an entry. */
	boolean(text, "peak_includes_evicted",
		cached > record->vm_pin && !record->stats.cache.domains && version &&
			version < (2 << 16 | 1));
	number(text, "vm_pin", record->vm_pin);
	number_or_null(text, "pinned_limit", record->pinned_limit,
		       record->pinned_limit <= INT64_MAX);
}

void mm_report_format(struct mm_text *text, const struct mm_record *record, const char *ended)
{
	const struct mm_stats *stats = &record->stats;
	uint64_t checked = 0;

	for (size_t i = 0; i < MM_HIT_COUNTERS; i++)
		checked += stats->hits[i].checked;
	mm_text_char(text, '{');
	number(text, MM_REPORT_KEY, MM_REPORT_FORMAT);
	identity(text, record);
	string(text, "ended", ended, SIZE_MAX);
	state(text, record);
	process(text, stats);
	number(text, "hits", mm_stats_hits(stats));
	number(text, "checked_hits", checked);
	number(text, "misses", mm_stats_misses(stats));
	cache(text, &stats->cache);
	pinned(text, record);
	counters(text, stats);
	offenders(text, stats->offenders);
	sources(text, stats->sources);
	symbols(text, stats->symbols);
	mm_text_add(text, "}\n");
}
