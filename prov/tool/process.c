// SPDX-License-Identifier: BSD-2-Clause
/* Reads a report of format 1, from any release. A job can have 100,000, so no JSON is kept. */
#include "summary.h"

static const struct {
	const char *object, *key;
} members[MM_FIGURES] = {
	[MM_HITS] = { NULL, "hits" },
	[MM_MISSES] = { NULL, "misses" },
	[MM_CHECKED_HITS] = { NULL, "checked_hits" },
	[MM_PEAK_PINNED] = { NULL, "peak_pinned" },
	[MM_VM_PIN] = { NULL, "vm_pin" },
	[MM_MAX_COUNT] = { "cache", "max_count" },
	[MM_MAX_SIZE] = { "cache", "max_size" },
	[MM_EVICTED_FOR_COUNT] = { "cache", "evicted_for_count" },
	[MM_EVICTED_FOR_SIZE] = { "cache", "evicted_for_size" },
	[MM_MEMLOCK_RETRIES] = { "cache", "memlock_retries" },
	[MM_MEMLOCK_FAILURES] = { "cache", "memlock_failures" },
};

struct mm_processes mm_processes_create(bool json)
{
	struct mm_processes list = { .spool = json ? tmpfile() : NULL };

	/* The command that "run" starts must not inherit it. */
	if (json && (!list.spool || fcntl(fileno(list.spool), F_SETFD, FD_CLOEXEC)))
		mm_refuse("cannot create a temporary file: %m");
	return list;
}

void mm_processes_destroy(struct mm_processes *list)
{
	if (list->spool)
		fclose(list->spool);
	free(list->at);
	mm_forget();
}

static bool flag_in(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key, const char *fallback)
{
	const char *text = json_string_value(json_object_get(object, key)) ?: fallback;

	return text ? mm_intern(mm_need(strdup(text))) : NULL;
}

/* MM_NONE for anything but a whole number. Tools such as pandas write 3.0 for 3. */
static int64_t count_in(const json_t *value)
{
	double real = json_number_value(value);

	if (json_is_real(value) && real >= 0 && real < 0x1p63 && real <= (double)(int64_t)real)
		return (int64_t)real;
	return json_is_integer(value) && real >= 0 ? json_integer_value(value) : MM_NONE;
}

#define count_at(object, key) count_in(json_object_get(object, key))

static int64_t count_or_zero(const json_t *object, const char *key)
{
	return count_at(object, key) == MM_NONE ? 0 : count_at(object, key);
}

static bool holds_counts(json_t *object)
{
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value)
		if (count_in(value) == MM_NONE)
			return false;
	return json_is_object(object);
}

/* Returns the name of a member that is missing or wrong, or NULL. */
static const char *bad_member(const json_t *report)
{
	static const char *const counts[] = { MM_REPORT_KEY, "pid", "hits", "misses" };
	static const char *const groups[] = { "invalidated", "declined" };
	static const char *const optional[] = { "rank", "size" };

	for (size_t i = 0; i < MM_COUNT(counts); i++)
		if (count_at(report, counts[i]) == MM_NONE)
			return counts[i];
	for (size_t i = 0; i < MM_COUNT(groups); i++)
		if (!holds_counts(json_object_get(report, groups[i])))
			return groups[i];
	for (size_t i = 0; i < MM_COUNT(optional); i++) {
		const json_t *value = json_object_get(report, optional[i]);

		if (value && !json_is_null(value) && count_in(value) == MM_NONE)
			return optional[i];
	}
	return NULL;
}

static const char *fault_in(const json_t *report)
{
	int64_t format = count_at(report, MM_REPORT_KEY);
	const char *bad = bad_member(report);

	if (format != MM_NONE && format != MM_REPORT_FORMAT)
		return mm_phrase("the report is not of format %d; use a newer fi_memmon",
				 MM_REPORT_FORMAT);
	if (bad)
		return mm_phrase("the report's \"%s\" is missing or is not a whole number", bad);
	if (count_or_zero(report, "rank") >= MM_MAX_RANKS ||
	    count_or_zero(report, "size") > MM_MAX_RANKS)
		return mm_phrase("the report's rank or size is past the limit of %d ranks",
				 MM_MAX_RANKS);
	return NULL;
}

/* Returns the sum. */
static int64_t read_tallies(mm_tallies *tallies, json_t *counts)
{
	const char *name;
	int64_t sum = 0;
	json_t *value;

	json_object_foreach(counts, name, value) {
		if (count_in(value))
			MM_APPEND(*tallies,
				  (struct mm_tally){ mm_phrase("%s", name), "", count_in(value) });
		mm_add(&sum, count_in(value));
	}
	return sum;
}

static void read_counts(struct mm_process *process, const json_t *report)
{
	mm_tallies *tallies = process->tallies;
	int64_t *figures = process->figures;
	json_t *value;
	size_t i;

	for (i = 0; members[i].key; i++)
		figures[i] = count_or_zero(
			members[i].object ? json_object_get(report, members[i].object) : report,
			members[i].key);
	figures[MM_INVALIDATIONS] =
		read_tallies(&tallies[MM_INVALIDATED], json_object_get(report, "invalidated"));
	figures[MM_DECLINES] =
		read_tallies(&tallies[MM_DECLINED], json_object_get(report, "declined"));
	json_array_foreach(json_object_get(report, "offenders"), i, value)
		MM_APPEND(tallies[MM_OFFENDER], (struct mm_tally){ text_in(value, "reason", ""),
								   text_in(value, "what", ""),
								   count_or_zero(value, "count"),
								   count_or_zero(value, "bytes") });
	for (i = 0; i < MM_TALLY_KINDS; i++)
		mm_keep(tallies[i].at);
}

static void set_fact(struct mm_process *process, enum mm_fact fact, const char *value, bool odd)
{
	process->facts[fact] = mm_phrase("%s", value);
	process->odd |= odd ? 1U << fact : 0;
}

static void read_source(struct mm_process *process, enum mm_cause cause, const json_t *source)
{
	const char *status = text_in(source, "status", "");
	const char *note = text_in(source, "note", NULL);
	bool running = flag_in(source, "running");
	const char *state = running ? "on" : "off";

	if (cause == MM_BY_USERFAULTFD)
		process->uses_userfaultfd = running;
	if (!strcmp(status, "not_needed"))
		set_fact(process, (enum mm_fact)cause, "not needed", false);
	else if (!strcmp(status, "finished"))
		set_fact(process, (enum mm_fact)cause, "on", false);
	else if (source)
		set_fact(process, (enum mm_fact)cause,
			 note ? mm_phrase("%s (%s)", state, note) : state, !running);
}

/* As in "libucm.so.0: mmap munmap; nobody (calls not seen): brk". */
static void read_owners(struct mm_process *process, json_t *symbols)
{
	char bytes[1024] = "";
	struct mm_text text = { bytes, sizeof(bytes) };
	const json_t *previous = NULL;
	bool all_seen = true;
	const char *name;
	json_t *symbol;

	json_object_foreach(symbols, name, symbol) {
		const char *owner = text_in(symbol, "owner", "unknown");
		bool seen = flag_in(symbol, "seen");

		if (seen && mm_list_has("memmon,nobody", ",", owner))
			continue;
		if (!json_equal(symbol, previous)) {
			mm_text_add(&text, previous ? "; " : "");
			mm_text_add(&text, owner);
			mm_text_add(&text, seen ? ":" : " (calls not seen):");
		}
		mm_text_char(&text, ' ');
		mm_text_add(&text, name);
		previous = symbol;
		all_seen &= seen;
	}
	if (json_object_size(symbols))
		set_fact(process, MM_FACT_OWNERS, previous ? bytes : "memmon", !all_seen);
}

static void read_state(struct mm_process *process, const json_t *report)
{
	const json_t *sources = json_object_get(report, "sources");
	const char *unused = text_in(report, "unused", NULL);
	/* The first release wrote no "protection", and had no plain processes. */
	bool both = flag_in(json_object_get(sources, "memhooks"), "running") &&
		    flag_in(json_object_get(sources, "userfaultfd"), "running");
	const char *protection = text_in(report, "protection", both && !unused ? "full" : "");
	bool aborted = !strcmp(text_in(report, "ended", ""), "abort");
	const struct mm_meaning *meaning;

	process->why = mm_why_published(protection, text_in(report, "role", ""), unused);
	/* Earlier releases have no such role, and only count the declines. */
	if (process->why == MM_WHY_NOT_CACHING &&
	    count_or_zero(json_object_get(report, "declined"), mm_reason_name(MM_BAD_SETTING)))
		process->why = MM_WHY_BAD_SETTING;
	meaning = &mm_meanings[process->why];
	if (meaning->verdict == MM_PROTECTED)
		set_fact(process, MM_FACT_WHY, "used", false);
	else
		set_fact(process, MM_FACT_WHY, unused ?: meaning->words ?: meaning->role, true);
	set_fact(process, MM_FACT_ABORT, aborted ? "abort" : "exit", aborted);
	for (enum mm_cause i = 0; i < MM_SOURCES; i++)
		read_source(process, i, json_object_get(sources, mm_cause_names[i]));
	read_owners(process, json_object_get(report, "symbols"));
	if (*process->bypasser)
		process->facts[MM_FACT_KIND] =
			mm_phrase("%s (%s %s)", process->kind, process->bypasser, process->bypass);
	else if (*process->kind)
		process->facts[MM_FACT_KIND] = process->kind;
}

static void read_cache(struct mm_process *process, const json_t *report)
{
	const json_t *cache = json_object_get(report, "cache");
	const char *why_not = text_in(cache, "why_not", NULL);
	const char *not_monitor = text_in(report, "not_monitor", NULL);

	if (why_not && process->why != MM_WHY_NO_DOMAIN)
		set_fact(process, MM_FACT_CACHE, mm_phrase("the provider's: %s", why_not), true);
	else if (not_monitor)
		set_fact(process, MM_FACT_CACHE,
			 mm_phrase("memmon's, for verbs only: %s", not_monitor), true);
	else if (count_or_zero(cache, "domains"))
		set_fact(process, MM_FACT_CACHE, "memmon's", false);
}

/* In JSON, a line break can only be white space. */
static void spool(FILE *file, struct mm_process *process, const char *text, size_t len)
{
	process->offset = ftello(file);
	process->len = (off_t)len;
	for (size_t i = 0; i < len; i++)
		putc_unlocked(text[i] == '\n' || text[i] == '\r' ? ' ' : text[i], file);
	if (ferror(file))
		mm_refuse("cannot write a temporary file: %m");
}

const char *mm_processes_add(struct mm_processes *list, const json_t *report, const char *text,
			     size_t len)
{
	const char *fault = fault_in(report);
	struct mm_process *process;

	if (fault)
		return fault;
	if (list->count == MM_MAX_RANKS)
		mm_refuse("there are more reports than the limit of %d", MM_MAX_RANKS);
	process = mm_array(1, sizeof(*process));
	*process = (struct mm_process){
		.pid = count_or_zero(report, "pid"),
		.rank = count_at(report, "rank"),
		.figures[MM_PINNED_LIMIT] = count_at(report, "pinned_limit"),
		.step = text_in(report, "step", ""),
		.host = text_in(report, "host", ""),
		.program = text_in(report, "program", ""),
		.kind = text_in(report, "process", ""),
		.bypasser = text_in(report, "bypasser", ""),
		.bypass = text_in(report, "bypass", ""),
		.forked = flag_in(report, "forked"),
		.in_any_launch = !json_object_get(report, "size"),
		.facts[MM_FACT_HOST] = text_in(report, "host", NULL),
		.facts[MM_FACT_JOB] = text_in(report, "job", "none"),
	};
	if (process->rank >= 0 && count_or_zero(report, "size") > process->rank)
		process->size = count_or_zero(report, "size");
	read_counts(process, report);
	read_state(process, report);
	read_cache(process, report);
	if (list->spool)
		spool(list->spool, process, text, len);
	MM_APPEND(*list, process);
	return NULL;
}

struct mm_process *mm_processes_add_record(struct mm_processes *list,
					   const struct mm_record *record)
{
	const char *text = mm_report_of(record);
	json_t *report = json_loads(text, 0, NULL);
	const char *fault = mm_processes_add(list, report, text, strlen(text) - 1);

	json_decref(report);
	if (!fault)
		return list->at[list->count - 1];
	mm_complain("pid %d: %s", record->pid, fault);
	list->incomplete = true;
	return NULL;
}
