// SPDX-License-Identifier: BSD-2-Clause
/* Prints a summary for people: the verdict, the counts, and details where something is wrong. */
#include <locale.h>
#include <wchar.h>

#include "summary.h"

#define LABEL "%-13s"
#define ROW "%8s %6s %s %s %11s %9s %11s %9s %8s %13s"
#define MAX_ROWS 16
/* The most lines for the values of one fact, and for differences. */
#define MAX_LINES 12

/* What helps against each reason for declining. */
static const char *const advice[MM_REASONS] = {
	[MM_NO_SOURCE] = "\"fi_memmon check\" tells how to enable a source",
	[MM_BAD_SETTING] = "correct the setting that standard error names",
	[MM_FILE_BACKED] = "FI_MEMMON_FILES=auto caches the files that can be watched",
	[MM_SYSTEM_V] =
		"FI_MEMMON_FILES=on caches it, which is safe if no other process discards it",
	[MM_LOADER] = "it needs memhooks in FI_MEMMON_SOURCES",
	[MM_VALGRIND_HEAP] = "run without Valgrind",
	[MM_KERNEL_REFUSED] = "FI_MEMMON_SOURCES=memhooks,import caches it, blind to inline calls",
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
	[MM_INLINE_CALL] = "allow userfaultfd, or run without the library that bypasses libc",
	[MM_WRITEBACK] = "no setting makes it safe; use tmpfs or a private mapping",
	[MM_HMM] = "FI_MEMMON_SOURCES=auto,userfaultfd caches it, if no GPU kernel touches it",
};

const char *mm_bytes(int64_t count)
{
	static const char *const units[] = { "KiB", "MiB", "GiB", "TiB" };
	double value = (double)count / 1024;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < MM_COUNT(units); unit++)
		value /= 1024;
	return count == MM_NONE ? "none" : mm_phrase("%.1f %s", value, units[unit]);
}

static const char *counted(size_t count, const char *noun, const char *ending)
{
	return mm_phrase("%zu %s%s", count, noun, count == 1 ? "" : ending);
}

/* As in "2 of 4 ranks on 1 host". */
static const char *extent(const struct mm_summary *summary)
{
	size_t hosts = mm_groups(&summary->all, MM_FACT_HOST).count;
	const char *seen = counted(summary->all.count, "process", "es");

	if (summary->live)
		return mm_phrase("%s on this node", seen);
	if (summary->size && !summary->size_unknown)
		seen = mm_phrase("%" PRId64 " of %s", summary->ranks_seen,
				 counted((size_t)summary->size, "rank", "s"));
	return mm_phrase("%s on %s", seen, counted(hosts, "host", "s"));
}

void mm_verdict_print(FILE *out, const char *subject, const struct mm_summary *summary)
{
	size_t exposed = summary->by_verdict[MM_UNPROTECTED],
	       partial = summary->by_why[MM_WHY_PARTIAL];
	const char *remark = summary->doubt;

	if (exposed)
		remark = mm_phrase("%s had %s protection", counted(exposed, "process", "es"),
				   partial == exposed ? "only partial"
				   : partial	      ? "no or partial"
						      : "no");
	else if (summary->verdict == MM_UNUSED)
		remark = "none had a cache under memmon";
	else if (!remark && summary->by_verdict[MM_UNUSED])
		remark = mm_phrase("%zu had no cache under memmon", summary->by_verdict[MM_UNUSED]);
	mm_line(out, "%s: %s. Saw %s%s%s.", subject, mm_verdicts[summary->verdict].words,
		extent(summary), remark ? "; " : "", remark ?: "");
}

static const char *cell(int64_t value)
{
	return value == MM_NONE ? "-" : mm_phrase("%" PRId64, value);
}

/* Fills or cuts a name to `width` columns of a terminal. */
static const char *column(const char *name, int width)
{
	char *plain = strdupa(*name ? name : "-"), *end = plain;

	mm_make_plain(plain);
	for (size_t len; (len = mm_utf8_length(end, MB_LEN_MAX)) && *end; end += len) {
		wchar_t wide;
		int needed = mbtowc(&wide, end, len) > 0 ? abs(wcwidth(wide)) : 1;

		if (needed > width)
			break;
		width -= needed;
	}
	return mm_phrase("%.*s%*s", (int)(end - plain), plain, width, "");
}

void mm_table_print(FILE *out, const struct mm_summary *summary, bool heading)
{
	bool live = summary->live;
	int width = 12;

	/* For wcwidth(). The names are UTF-8 in any locale. */
	setlocale(LC_CTYPE, "C.UTF-8");
	for (size_t i = 0; !live && i < summary->all.count; i++)
		width = (int)mm_max((size_t)width,
				    strnlen(summary->all.members[i]->host, HOST_NAME_MAX));
	if (heading)
		mm_line(out, ROW, "PID", "RANK", column(live ? "KIND" : "HOST", width),
			column("PROGRAM", 16), "HITS", "MISSES", "INVALIDATED", "DECLINED",
			live ? "REGIONS" : "", live ? "BYTES" : "");
	for (size_t i = 0; i < summary->all.count; i++) {
		const struct mm_process *p = summary->all.members[i];

		mm_line(out, ROW, cell(p->pid), cell(p->rank),
			column(live ? p->kind : p->host, width), column(p->program, 16),
			cell(p->figures[MM_HITS]), cell(p->figures[MM_MISSES]),
			cell(p->figures[MM_INVALIDATIONS]), cell(p->figures[MM_DECLINES]),
			live ? cell(p->regions) : "", live ? cell(p->region_bytes) : "");
	}
}

/* Prints each value of a fact after `name`, and who has it unless all agree. */
static void print_fact(FILE *out, const struct mm_summary *summary, const char *label,
		       const char *name, enum mm_fact fact)
{
	mm_group_list groups = mm_groups(&summary->all, fact);

	for (size_t i = 0; i < mm_min(groups.count, MAX_LINES); i++)
		mm_line(out, LABEL "%-*s%s%s", i ? "" : label, *name ? 13 : 0, name,
			groups.at[i].value,
			groups.count > 1 ? mm_phrase(" in %s", mm_group_name(&groups.at[i])) : "");
	if (groups.count > MAX_LINES)
		mm_line(out, LABEL "and more", "");
}

static const char *advice_for(const char *name)
{
	for (enum mm_reason reason = 0; reason < MM_REASONS; reason++)
		if (advice[reason] && !strcmp(mm_reason_name(reason), name))
			return mm_phrase(": %s", advice[reason]);
	return "";
}

static void print_tallies(FILE *out, const struct mm_summary *summary)
{
	const mm_tallies *tallies = summary->tallies;
	const char *list = NULL;

	MM_FOR_EACH(tally, tallies[MM_INVALIDATED])
		if (tally - tallies[MM_INVALIDATED].at < MAX_LINES)
			list = mm_phrase("%s%s%" PRId64 " by %s", list ?: "", list ? ", " : "",
					 tally->count, tally->name);
	mm_line(out, LABEL "%s", "invalidated", list ?: "0");
	MM_FOR_EACH(tally, tallies[MM_DECLINED]) {
		mm_line(out, LABEL "%" PRId64 " %s%s",
			tally == tallies[MM_DECLINED].at ? "declined" : "", tally->count,
			tally->name, advice_for(tally->name));
		MM_FOR_EACH(offender, tallies[MM_OFFENDER])
			if (offender->name == tally->name)
				mm_line(out, LABEL "  %s%s%s", "", mm_bytes(offender->bytes),
					*offender->what ? " in " : "", offender->what);
	}
}

/* The limit applies to VmPin, which also counts what is registered past the cache. */
static void print_pinned(FILE *out, const struct mm_summary *summary)
{
	const struct mm_process *pinning = summary->most[MM_VM_PIN];
	const struct mm_process *caching = summary->most[MM_PEAK_PINNED];

	if (pinning)
		mm_line(out, LABEL "%s at one process's peak, by the kernel's VmPin; limit: %s",
			"pinned", mm_bytes(pinning->figures[MM_VM_PIN]),
			mm_bytes(pinning->figures[MM_PINNED_LIMIT]));
	else if (caching)
		mm_line(out, LABEL "%s at one process's peak", "cached",
			mm_bytes(caching->figures[MM_PEAK_PINNED]));
}

static void print_counts(FILE *out, const struct mm_summary *summary)
{
	int64_t hits = summary->total[MM_HITS], misses = summary->total[MM_MISSES];

	if (hits || misses) {
		mm_line(out, LABEL "%" PRId64 " (%.1f%%)", "hits", hits,
			100 * (double)hits / ((double)hits + (double)misses));
		mm_line(out, LABEL "%" PRId64, "misses", misses);
		print_tallies(out, summary);
		print_fact(out, summary, "process", "", MM_FACT_KIND);
	}
	print_pinned(out, summary);
	for (const char **hint = mm_hints(summary); *hint; hint++)
		mm_line(out, LABEL "%s", "slow", *hint);
}

static void print_faults(FILE *out, const struct mm_summary *summary)
{
	mm_group_list whys = mm_groups(&summary->all, MM_FACT_WHY);
	mm_group_list ends = mm_groups(&summary->all, MM_FACT_ABORT);

	MM_FOR_EACH(group, whys)
		if (group->odd && group - whys.at < MAX_LINES)
			mm_line(out, "memmon %s %s: %s",
				group->members[0]->why == MM_WHY_PARTIAL ? "did not protect"
									 : "was not used by",
				mm_group_name(group), group->value);
	for (size_t i = 0; i < summary->differences.count; i++) {
		const struct mm_difference *entry = &summary->differences.at[i];

		/* The later facts have lines of their own. */
		if (entry->fact > MM_FACT_RATE)
			break;
		if (i == MAX_LINES) {
			mm_line(out, LABEL "and more, which --json lists", "");
			break;
		}
		mm_line(out, LABEL "%s: %s: %s (others: %s)", i ? "" : "differences",
			mm_group_name(entry->group), entry->what, entry->group->value,
			entry->usual);
	}
	MM_FOR_EACH(group, ends)
		if (group->odd)
			mm_line(out, LABEL "%s", "aborted", mm_group_name(group));
	if (summary->missing.count)
		mm_line(out, LABEL "%s", "no report", mm_runs_name(&summary->missing, "rank"));
	if (summary->duplicates.count)
		mm_line(out,
			LABEL "%s: counted more than once; is a file repeated, or are these "
			      "several jobs?",
			"duplicates", mm_runs_name(&summary->duplicates, "rank"));
}

void mm_summary_print(FILE *out, const char *subject, const struct mm_summary *summary,
		      bool verbose)
{
	bool details = verbose || !mm_verdict_passes(summary->verdict) ||
		       summary->by_why[MM_WHY_NOT_CACHING];

	mm_verdict_print(out, subject, summary);
	print_faults(out, summary);
	print_counts(out, summary);
	if (details || (summary->odd & 1U << MM_FACT_CACHE))
		print_fact(out, summary, "cache", "", MM_FACT_CACHE);
	for (unsigned int i = 0; details && i < MM_SOURCES; i++)
		print_fact(out, summary, i ? "" : "sources", mm_cause_names[i], i);
	if (details)
		print_fact(out, summary, "owners", "", MM_FACT_OWNERS);
	if (verbose || summary->live || (details && summary->all.count <= MAX_ROWS)) {
		fputc('\n', out);
		mm_table_print(out, summary, true);
	}
}
