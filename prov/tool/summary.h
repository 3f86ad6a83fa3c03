/* SPDX-License-Identifier: BSD-2-Clause */
/* Processes' reports, and what they amount to. What is returned here lasts until mm_forget(). */
#pragma once

#include "tool.h"

/* The limits on input, which fi_memmon(1) states. */
#define MM_MAX_RANKS (1 << 22) /* also of reports, and of the missing ranks that JSON lists */
#define MM_MAX_REPORT (256UL << 10)
#define MM_MAX_FILE (16LL << 30)

/* process.c: a report as a struct. */

#define MM_NONE (-1)

enum mm_figure {
	MM_HITS,
	MM_MISSES,
	MM_CHECKED_HITS,
	MM_PEAK_PINNED,
	MM_VM_PIN,
	MM_MAX_COUNT,
	MM_MAX_SIZE,
	MM_EVICTED_FOR_COUNT,
	MM_EVICTED_FOR_SIZE,
	MM_MEMLOCK_RETRIES,
	MM_MEMLOCK_FAILURES,
	MM_PINNED_LIMIT, /* or MM_NONE */
	MM_PINNED_NOW, /* from live.c */
	MM_INVALIDATIONS,
	MM_DECLINES,
	MM_FIGURES,
};

/* What processes are grouped by. The first are the sources, by enum mm_cause. */
enum mm_fact {
	MM_FACT_OWNERS = MM_SOURCES,
	MM_FACT_RATE,
	MM_FACT_WHY, /* it is not protected */
	MM_FACT_ABORT,
	MM_FACT_KIND,
	MM_FACT_CACHE,
	MM_FACT_JOB,
	MM_FACT_HOST,
	MM_FACTS,
};

/* A count under a name that another release may have chosen. Only an offender has the rest. */
struct mm_tally {
	const char *name, *what;
	int64_t count, bytes;
};

enum mm_tally_kind { MM_INVALIDATED, MM_DECLINED, MM_OFFENDER, MM_TALLY_KINDS };
typedef MM_LIST(struct mm_tally) mm_tallies;

/* Equal strings have equal addresses. */
struct mm_process {
	int64_t pid, rank, size; /* the rank may be MM_NONE, and the size 0 */
	const char *step, *host, *program, *kind, *bypasser, *bypass;
	enum mm_why why;
	bool forked, in_any_launch; /* the first release wrote no size and no step */
	bool uses_userfaultfd;
	int64_t figures[MM_FIGURES];
	const char *facts[MM_FACTS]; /* in words, or NULL */
	unsigned int odd; /* bits of the facts that are a reason to look at it */
	mm_tallies tallies[MM_TALLY_KINDS];
	off_t offset, len; /* of its JSON in the spool */
	int64_t regions, region_bytes; /* from live.c, or MM_NONE */
};

/* Numbers in runs, which mm_runs_finish() sorts and joins. */
struct mm_runs {
	struct mm_range *at;
	size_t count;
};

struct mm_processes {
	struct mm_process **at;
	size_t count;
	FILE *spool; /* a temporary file, if JSON is to be printed */
	struct mm_runs without; /* pids with libfabric and an RDMA device, but no statistics */
	bool incomplete; /* there are others, which could not be read */
};

struct mm_processes mm_processes_create(bool json);

/* Also calls mm_forget(). */
void mm_processes_destroy(struct mm_processes *list);

/* `text` is the report as it stands in its file. Returns what is wrong with it, or NULL. */
const char *mm_processes_add(struct mm_processes *list, const json_t *report, const char *text,
			     size_t len);
struct mm_process *mm_processes_add_record(struct mm_processes *list,
					   const struct mm_record *record);

/* reader.c: adds the reports in a file, among any other text. Names each fault. */
void mm_read_reports(struct mm_processes *list, const char *path);

/* groups.c */

void mm_runs_add(struct mm_runs *runs, int64_t from, int64_t to);
void mm_runs_finish(struct mm_runs *runs);

/* As in "ranks 0-3, 7"; or empty. */
const char *mm_runs_name(const struct mm_runs *runs, const char *noun);

/* The processes that have one value of a fact. */
struct mm_group {
	const char *value;
	struct mm_process **members; /* by rank */
	size_t count;
	bool odd;
};

typedef MM_LIST(struct mm_group) mm_group_list;
mm_group_list mm_groups(const struct mm_group *whole, enum mm_fact fact);

/* For qsort(), on pointers to processes. */
int mm_by_rank(const void *left, const void *right);

/* The ranks of a group, or with `pids`, the pids of its processes that have no rank. */
struct mm_runs mm_numbers(const struct mm_group *group, bool pids);

/* As in "ranks 0-3, 7 on n1, n2" or "pid 812". */
const char *mm_group_name(const struct mm_group *group);

/* summary.c */

/* A group to look at, because it is odd in a fact in which others are not. */
struct mm_difference {
	enum mm_fact fact;
	const char *what, *usual;
	const struct mm_group *group;
};

struct mm_summary {
	struct mm_group all;
	bool live; /* the processes run on this node, and their ranks are not counted */
	enum mm_verdict verdict;
	const char *doubt; /* why it is MM_UNVERIFIED */
	size_t by_verdict[MM_UNPROTECTED + 1], by_why[MM_WHYS];

	unsigned int odd; /* in any process */
	int64_t total[MM_FIGURES];
	const struct mm_process *most[MM_FIGURES]; /* NULL if the total is 0 */
	mm_tallies tallies[MM_TALLY_KINDS]; /* the largest first */

	int64_t size, ranks_seen; /* the size is that of the largest launch, or 0 */
	bool size_unknown;
	struct mm_runs missing, duplicates;

	MM_LIST(struct mm_difference) differences;
};

enum { MM_LIVE = 1, MM_INCOMPLETE = 2, MM_MISSPELT = 4 };

/* It sorts `processes` by rank. */
struct mm_summary mm_summarise(struct mm_process **processes, size_t count, unsigned int flags);

/* Fills in the differences, which only make sense within a job. */
void mm_summary_compare(struct mm_summary *summary);

static const struct {
	const char *name, *words; /* for programs, and for people */
} mm_verdicts[] = {
	[MM_PROTECTED] = { "protected", "protected" },
	[MM_UNUSED] = { "unused", "not used" },
	[MM_UNVERIFIED] = { "unverified", "NOT VERIFIED" },
	[MM_UNPROTECTED] = { "unprotected", "NOT PROTECTED" },
};

/* Whether the exit status is 0. */
static inline bool mm_verdict_passes(enum mm_verdict verdict)
{
	return verdict < MM_UNVERIFIED;
}

/* slow.c: what slows a job, each in a line with its remedy. The list ends with NULL. */
const char **mm_hints(const struct mm_summary *summary);

/* print.c: a summary for people. */

/* As in "1.5 MiB". */
const char *mm_bytes(int64_t count);
void mm_verdict_print(FILE *out, const char *subject, const struct mm_summary *summary);
void mm_summary_print(FILE *out, const char *subject, const struct mm_summary *summary,
		      bool verbose);
void mm_table_print(FILE *out, const struct mm_summary *summary, bool heading);

/* json.c: a summary of `list` on one line. It takes over `trace`; that and `jobs` may be NULL. */
void mm_summary_print_json(FILE *out, const struct mm_summary *summary,
			   const struct mm_processes *list, json_t *trace,
			   const struct mm_summary *jobs, size_t job_count);

/* prometheus.c: the text format of node_exporter's textfile collector. */
void mm_prometheus_print(const struct mm_summary *summary, const struct mm_runs *without);

/* live.c: reads the statistics of running processes through /proc, without stopping them. */

/*
 * Fails with -ESRCH if the process is gone, -EACCES if we may not inspect it, -ENODATA if it has
 * no statistics of this version, and as mm_records_next().
 */
int mm_live_add(struct mm_processes *list, long pid);
const char *mm_live_explain(int error);

/* Adds all processes that we may inspect. */
void mm_live_add_all(struct mm_processes *list);

/* regions.c: calls the second for each region that the kernel lists. Returns a fault, or NULL. */
const char *mm_regions_count(const struct mm_processes *list);
void mm_live_add_region(const struct mm_processes *list, long tid, int64_t bytes);
