// SPDX-License-Identifier: BSD-2-Clause
/* Prints a summary for people: the verdict, the counts, and details where something is wrong. */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

#define LABEL "%-13s"
#define ROW "%8s %6s %-12s %-16.16s %11s %9s %11s %9s %8s %13s"
#define CELL 24
#define MAX_ROWS 16
/* The most lines for the values of one fact, and for differences. */
#define MAX_VALUES 8
#define MAX_DIFFERENCES 40

/* What helps against each reason for declining. */
static const char *const advice[MM_REASONS] = {
	[MM_NO_SOURCE] = "\"fi_memmon check\" tells how to enable a source",
	[MM_BAD_SETTING] = "correct the setting that standard error names",
	[MM_FILE_BACKED] = "FI_MEMMON_FILES=auto caches the files that can be watched",
	[MM_SYSTEM_V] = "it needs memhooks in FI_MEMMON_SOURCES",
	[MM_LOADER] = "it needs memhooks in FI_MEMMON_SOURCES",
	[MM_VALGRIND_HEAP] = "run without Valgrind",
	[MM_KERNEL_REFUSED] = "it needs memhooks in FI_MEMMON_SOURCES, or a newer kernel",
	[MM_OTHER_USERFAULTFD] =
		"FI_MEMMON_SOURCES=memhooks,import caches it, blind to inline calls",
	[MM_MAP_COUNT] = "raise vm.max_map_count",
	[MM_NO_RESOURCES] = "raise the limits on memory and descriptors, and mount /proc",
	[MM_FILE_SYSTEM] = "FI_MEMMON_FILES=on caches it, which is safe if nobody truncates it",
	[MM_DEVICE] = "FI_MEMMON_FILES=on caches it, which is safe if its pages never change",
	[MM_NO_HANDLE] = "FI_MEMMON_FILES=on caches it, which is safe if nobody truncates it",
	[MM_FILE_LIMIT] = "raise ulimit -n and fs.inotify's limits, or set FI_MEMMON_FILES=on",
	[MM_GPU_MEMORY] = "FI_MEMMON_CUDA=on caches it on NVIDIA's GPUs",
	[MM_MANAGED_MEMORY] = "no setting makes it safe; send from device or pinned memory",
	[MM_HMM] = "FI_MEMMON_SOURCES=auto,userfaultfd caches it, if no GPU kernel touches it",
};

char *mm_describe_source(const json_t *source)
{
	const char *status = mm_get_text(source, "status", "");
	const char *note = mm_get_text(source, "note", NULL);
	const char *state = mm_get_flag(source, "running") ? "on" : "off";

	if (!strcmp(status, "finished"))
		return mm_format("on");
	if (!strcmp(status, "not_needed"))
		return mm_format("not needed");
	return note ? mm_format("%s (%s)", state, note) : mm_format("%s", state);
}

char *mm_describe_process(const json_t *report)
{
	const char *kind = mm_get_text(report, "process", "not scanned");
	const char *bypasser = mm_get_text(report, "bypasser", NULL);

	if (!bypasser)
		return mm_format("%s", kind);
	return mm_format("%s (%s %s)", kind, bypasser, mm_get_text(report, "bypass", "is in use"));
}

static const char *plural(json_int_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

static size_t count_hosts(const struct mm_summary *summary)
{
	json_t *hosts = mm_need(json_object());
	size_t count;

	for (size_t i = 0; i < summary->count; i++)
		json_object_set_new(hosts, summary->processes[i].host, json_null());
	count = json_object_size(hosts);
	json_decref(hosts);
	return count;
}

/* As in "2 of 4 ranks on 1 host". Returns a string to free. */
static char *describe_extent(const struct mm_summary *summary, unsigned int flags)
{
	json_int_t count = (json_int_t)summary->count, hosts = (json_int_t)count_hosts(summary);

	if (flags & MM_PRINT_LIVE)
		return mm_format("%lld process%s on this node", count, plural(count, "es"));
	if (summary->size && !summary->size_unknown)
		return mm_format("%lld of %lld rank%s on %lld host%s", summary->ranks_seen,
				 summary->size, plural(summary->size, "s"), hosts,
				 plural(hosts, "s"));
	return mm_format("%lld process%s on %lld host%s", count, plural(count, "es"), hosts,
			 plural(hosts, "s"));
}

static const char *why_unverified(const struct mm_summary *summary)
{
	if (json_array_size(summary->missing))
		return "nothing is known of the ranks that are missing";
	if (summary->unreadable)
		return "there are others, which could not be read";
	if (summary->size_unknown)
		return "the job's size is not known, so ranks may be missing";
	if (mm_count_protection(summary, "unknown"))
		return "an older memmon did not record whether they were protected";
	return summary->count == 1 ? "it had no cache under memmon"
				   : "not all of them had a cache under memmon";
}

static void print_verdict(FILE *out, const struct mm_summary *summary, unsigned int flags)
{
	json_int_t none = (json_int_t)mm_count_protection(summary, "none");
	json_int_t partial = (json_int_t)mm_count_protection(summary, "partial");
	size_t others = summary->count - mm_count_protection(summary, "full");
	char *seen = describe_extent(summary, flags);

	switch (mm_verdict(summary)) {
	case MM_PROTECTED:
		if (others)
			mm_line(out, "memmon: protected. Saw %s; %zu had no cache under memmon.",
				seen, others);
		else
			mm_line(out, "memmon: protected. Saw %s.", seen);
		break;
	case MM_UNUSED:
		mm_line(out, "memmon: not used. Saw %s; none had a cache under memmon.", seen);
		break;
	case MM_UNVERIFIED:
		mm_line(out, "memmon: NOT VERIFIED. Saw %s; %s.", seen, why_unverified(summary));
		break;
	case MM_UNPROTECTED:
		mm_line(out, "memmon: NOT PROTECTED. Saw %s; %lld process%s had %s protection.",
			seen, none + partial, plural(none + partial, "es"),
			!partial ? "no"
			: none	 ? "no or partial"
				 : "only partial");
		break;
	}
	free(seen);
}

static const char *cell(char text[CELL], json_int_t value)
{
	snprintf(text, CELL, "%lld", value);
	return value < 0 ? "-" : text;
}

void mm_processes_print(FILE *out, const struct mm_summary *summary, bool heading)
{
	bool kernel = summary->count && summary->processes[0].regions != MM_ABSENT;

	if (heading)
		mm_line(out, ROW, "PID", "RANK", kernel ? "KIND" : "HOST", "PROGRAM", "HITS",
			"MISSES", "INVALIDATED", "DECLINED", kernel ? "REGIONS" : "",
			kernel ? "BYTES" : "");
	for (size_t i = 0; i < summary->count; i++) {
		const struct mm_process *p = &summary->processes[i];
		const char *kind = mm_get_text(p->profile->facts, MM_FACT_PROCESS, "-");
		char room[9][CELL];

		snprintf(room[8], CELL, "%.*s", (int)strcspn(kind, " "), kind);
		mm_line(out, ROW, cell(room[0], p->pid), cell(room[1], p->rank),
			kernel ? room[8] : p->host, *p->program ? p->program : "-",
			cell(room[2], p->hits), cell(room[3], p->misses),
			cell(room[4], p->invalidated), cell(room[5], p->declined),
			kernel ? cell(room[6], p->regions) : "",
			kernel ? cell(room[7], p->region_bytes) : "");
	}
}

static const char *bytes(char text[CELL], json_int_t count)
{
	static const char *const units[] = { "KiB", "MiB", "GiB", "TiB" };
	double value = (double)count / 1024;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < MM_COUNT(units); unit++)
		value /= 1024;
	snprintf(text, CELL, "%.1f %s", value, units[unit]);
	return text;
}

static void print_invalidated(FILE *out, json_t *counters)
{
	char *list = mm_format("%s", "");
	const char *name;
	json_t *value;

	json_object_foreach(counters, name, value) {
		char *before = list;

		if (!json_integer_value(value))
			continue;
		list = mm_format("%s%s%lld by %s", before, *before ? ", " : "",
				 json_integer_value(value), name);
		free(before);
	}
	mm_line(out, LABEL "%s", "invalidated", *list ? list : "0");
	free(list);
}

static const char *advice_for(const char *name)
{
	for (enum mm_reason reason = 0; reason < MM_REASONS; reason++)
		if (!strcmp(mm_reason_name(reason), name))
			return advice[reason];
	return NULL;
}

static void print_declined(FILE *out, const struct mm_summary *summary)
{
	const char *name, *label = "declined";
	json_t *value, *offender;
	char size[CELL];
	size_t i;

	json_object_foreach(json_object_get(summary->total, "declined"), name, value) {
		const char *help = advice_for(name);

		if (!json_integer_value(value))
			continue;
		mm_line(out, LABEL "%lld %s%s%s", label, json_integer_value(value), name,
			help ? ": " : "", help ?: "");
		label = "";
		json_array_foreach(summary->offenders, i, offender) {
			const char *what = mm_get_text(offender, "what", NULL);

			if (!strcmp(mm_get_text(offender, "reason", ""), name))
				mm_line(out, LABEL "  %s%s%s", "",
					bytes(size, mm_get_number(offender, "bytes")),
					what ? " in " : "", what ?: "");
		}
	}
}

static void print_pinned(FILE *out, const json_t *report)
{
	const json_t *limit = json_object_get(report, "pinned_limit");
	char peak[CELL], most[CELL];

	if (report)
		mm_line(out, LABEL "%s%s at one process's peak; limit: %s", "pinned",
			mm_get_flag(report, "peak_includes_evicted") ? "up to " : "",
			bytes(peak, mm_get_number(report, "peak_pinned")),
			json_is_integer(limit) ? bytes(most, json_integer_value(limit)) : "none");
}

/* Prints each value of a fact after `name`, and who has it unless all agree. */
static void print_fact(FILE *out, const struct mm_summary *summary, const char **label,
		       const char *name, const char *fact, json_t *counts)
{
	json_t *groups = json_object_size(counts) > 1 ? mm_groups(summary, fact, NULL) : NULL;
	const char *value;
	size_t shown = 0;
	json_t *count;

	json_object_foreach(counts, value, count) {
		char *who;

		if (shown++ == MAX_VALUES) {
			mm_line(out, LABEL "and %zu more", "",
				json_object_size(counts) - MAX_VALUES);
			break;
		}
		who = mm_group_name(json_object_get(groups, value));
		mm_line(out, LABEL "%-*s%s%s%s", *label, *name ? 18 : 0, name, value,
			*who ? " in " : "", who);
		*label = "";
		free(who);
	}
	json_decref(groups);
}

static void print_facts(FILE *out, const struct mm_summary *summary, const char *label,
			const char *prefix)
{
	json_t *tally = mm_tally_facts(summary), *counts;
	const char *fact;

	json_object_foreach(tally, fact, counts)
		if (!strncmp(fact, prefix, strlen(prefix)))
			print_fact(out, summary, &label, fact + strlen(prefix), fact, counts);
	json_decref(tally);
}

static void print_counts(FILE *out, const struct mm_summary *summary)
{
	json_int_t hits = mm_get_number(summary->total, "hits");
	json_int_t misses = mm_get_number(summary->total, "misses");

	if (!hits && !misses)
		return;
	mm_line(out, LABEL "%lld (%.1f%%)", "hits", hits,
		100 * (double)hits / ((double)hits + (double)misses));
	mm_line(out, LABEL "%lld", "misses", misses);
	print_invalidated(out, json_object_get(summary->total, "invalidated"));
	print_declined(out, summary);
	print_pinned(out, summary->peak);
	print_facts(out, summary, "process", MM_FACT_PROCESS);
}

static void print_unused(FILE *out, const struct mm_summary *summary)
{
	json_t *groups = mm_groups(summary, MM_FACT_UNUSED, NULL), *group;
	const char *why;

	json_object_foreach(groups, why, group) {
		char *who = mm_group_name(group);

		mm_line(out, "memmon was not used by %s: %s", who, why);
		free(who);
	}
	json_decref(groups);
}

static void print_group(FILE *out, const char *label, const json_t *group, const char *remark)
{
	char *who = mm_group_name(group);

	if (*who)
		mm_line(out, LABEL "%s%s", label, who, remark);
	free(who);
}

static void print_ranks(FILE *out, const char *label, json_t *ranks, const char *remark)
{
	json_t *group = mm_need(json_pack("{s:O*}", "ranks", ranks));

	print_group(out, label, group, remark);
	json_decref(group);
}

static void print_faults(FILE *out, const struct mm_summary *summary)
{
	json_t *groups = mm_groups(summary, MM_FACT_PROTECTION, "full"), *entry;
	size_t i;

	print_unused(out, summary);
	print_group(out, "partial", json_object_get(groups, "partial"),
		    ": the sources that ran can miss a release; see \"fi_memmon check\"");
	json_decref(groups);
	json_array_foreach(summary->differences, i, entry) {
		char *who;

		if (i == MAX_DIFFERENCES) {
			mm_line(out, LABEL "and %zu more, which --json lists", "",
				json_array_size(summary->differences) - i);
			break;
		}
		who = mm_group_name(entry);
		mm_line(out, LABEL "%s: %s: %s (others: %s)", i ? "" : "differences", who,
			mm_get_text(entry, "what", ""), mm_get_text(entry, "value", ""),
			mm_get_text(entry, "usual", ""));
		free(who);
	}
	groups = mm_groups(summary, "ended by", "exit");
	print_group(out, "aborted", json_object_get(groups, "abort"), "");
	json_decref(groups);
	print_ranks(out, "no report", summary->missing, "");
	print_ranks(out, "duplicates", summary->duplicates,
		    ": counted more than once; is a file repeated, or are these several jobs?");
}

void mm_summary_print(FILE *out, const struct mm_summary *summary, unsigned int flags)
{
	bool details = (flags & MM_PRINT_DETAILS) || mm_summary_has_finding(summary) ||
		       mm_verdict(summary) == MM_UNPROTECTED;

	print_verdict(out, summary, flags);
	print_faults(out, summary);
	print_counts(out, summary);
	if (details) {
		print_facts(out, summary, "sources", MM_FACT_SOURCE);
		print_facts(out, summary, "owners", "owner of ");
	}
	if (flags || (details && summary->count <= MAX_ROWS)) {
		fputc('\n', out);
		mm_processes_print(out, summary, true);
	}
}
