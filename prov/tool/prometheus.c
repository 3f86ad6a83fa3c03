// SPDX-License-Identifier: BSD-2-Clause
/* Each process has series of its own, since a sum over the node would fall when a process ends. */
#include "summary.h"

static const struct {
	enum mm_figure figure;
	const char *name, *help;
} metrics[] = {
	{ MM_HITS, "hits_total", "Lookups served from the cache." },
	{ MM_CHECKED_HITS, "checked_hits_total", "Hits that cost a system call." },
	{ MM_MISSES, "misses_total", "Lookups that needed a new registration." },
	{ MM_EVICTED_FOR_COUNT, "entry_limit_evictions_total", "Evictions at the cache's count." },
	{ MM_EVICTED_FOR_SIZE, "size_limit_evictions_total", "Evictions at the cache's size." },
	{ MM_MEMLOCK_RETRIES, "memlock_retries_total", "Times that locked memory ran out." },
	{ MM_MEMLOCK_FAILURES, "memlock_failures_total", "Failures for lack of locked memory." },
	{ MM_PINNED_NOW, "pinned_bytes", "The kernel's VmPin." },
	{ MM_PINNED_LIMIT, "pinned_limit_bytes", "RLIMIT_MEMLOCK, if there is one." },
};

static const char *label(const char *name, const char *value)
{
	size_t size = 2 * strlen(value) + 1;
	struct mm_text text = { mm_array(size, 1), size };

	for (; *value; value++) {
		if (strchr("\\\"\n", *value))
			mm_text_char(&text, '\\');
		mm_text_char(&text, (char)(*value == '\n' ? 'n' : *value));
	}
	return mm_phrase("%s=\"%s\"", name, text.bytes);
}

/* Starts a metric, and returns its name. */
static const char *family(const char *stem, const char *help)
{
	const char *name = mm_phrase("memmon_%s", stem);

	printf("# HELP %s %s\n# TYPE %s %s\n", name, help, name,
	       strstr(stem, "_total") ? "counter" : "gauge");
	return name;
}

/* `more` is a further label, or NULL. Prometheus gives every series a label "job" of its own. */
static void sample(const char *name, const struct mm_process *process, const char *more,
		   int64_t value)
{
	if (value != MM_NONE)
		mm_line(stdout, "%s{pid=\"%" PRId64 "\",%s,%s,rank=\"%s\"%s%s} %" PRId64, name,
			process->pid, label("program", process->program),
			label("job_id", process->facts[MM_FACT_JOB]),
			process->rank < 0 ? "none" : mm_phrase("%" PRId64, process->rank),
			more ? "," : "", more ?: "", value);
}

static void print_tallies(const struct mm_group *all, const char *name, unsigned int kind,
			  const char *key)
{
	for (size_t i = 0; i < all->count; i++)
		MM_FOR_EACH(tally, all->members[i]->tallies[kind])
			sample(name, all->members[i], label(key, tally->name), tally->count);
}

void mm_prometheus_print(const struct mm_summary *summary, const struct mm_runs *without)
{
	const struct mm_group *all = &summary->all;
	const char *name = family("processes", "Processes with memmon, by their state.");
	size_t count = 0;

	for (enum mm_verdict state = 0; state <= MM_UNPROTECTED; state++)
		printf("%s{state=\"%s\"} %zu\n", name, mm_verdicts[state].name,
		       summary->by_verdict[state]);
	name = family("processes_without", "Processes with libfabric and a device, but no memmon.");
	for (size_t i = 0; i < without->count; i++)
		count += mm_range_len(without->at[i]);
	printf("%s %zu\n", name, count);
	for (size_t i = 0; i < MM_COUNT(metrics); i++) {
		name = family(metrics[i].name, metrics[i].help);
		for (size_t j = 0; j < all->count; j++)
			sample(name, all->members[j], NULL,
			       all->members[j]->figures[metrics[i].figure]);
	}
	print_tallies(all, family("invalidations_total", "Cached ranges that went stale."),
		      MM_INVALIDATED, "cause");
	print_tallies(all, family("declines_total", "Misses that were left uncached."), MM_DECLINED,
		      "reason");
}
