/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of fi_memmon and its checker share, by file. */
#pragma once

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "common.h"
#include "trace/ring.h"

enum { MM_EXIT_GOOD, MM_EXIT_FINDING, MM_EXIT_USAGE };

#define MM_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define MM_VPRINTF(n) __attribute__((format(printf, n, 0)))

/* run.c, stat.c, report.c: each takes the arguments from its name on, and returns the status. */
int mm_run_main(int argc, char **argv);
int mm_stat_main(int argc, char **argv);
int mm_report_main(int argc, char **argv);

/* cli.c: options, messages and output. */

/* One line on standard error. The second also exits with MM_EXIT_USAGE. */
void mm_complain(const char *format, ...) MM_PRINTF(1);
_Noreturn void mm_refuse(const char *format, ...) MM_PRINTF(1);

/* Exits if an allocation has failed. */
void *mm_need(void *allocated);
char *mm_format(const char *format, ...) MM_PRINTF(1);

/* getopt_long() that answers 'h' with `help` and refuses bad options. Start `letters` with ':'. */
int mm_option(int argc, char **argv, const char *letters, const struct option *options,
	      const char *help);

/* A whole number from 1 to `max`; anything else is refused as a bad `what`. */
long mm_positive(const char *text, long max, const char *what);

/* Prints a line in which no name can move the cursor or start another line. */
void mm_line(FILE *out, const char *format, ...) MM_PRINTF(2);

/* A JSON string of at most `max` bytes, whatever they are. */
json_t *mm_json_text(const char *bytes, size_t max);
json_t *mm_json_format(const char *format, ...) MM_PRINTF(1);

/* Prints a value on one line. */
void mm_json_print(FILE *out, const json_t *value);

/* Returns false, after a message, if any output was lost. */
bool mm_flush(FILE *out, const char *name);

/* The status of a command that has printed its result. Lost output counts as bad usage. */
int mm_exit_status(bool finding);

/* Opens a file for writing, or exits. */
FILE *mm_create(const char *path);

static inline json_int_t mm_get_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline bool mm_get_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline const char *mm_get_text(const json_t *object, const char *key, const char *fallback)
{
	return json_string_value(json_object_get(object, key)) ?: fallback;
}

/* The member of this name, which `make` creates if there is none. */
json_t *mm_get_or_add(json_t *object, const char *key, json_t *(*make)(void));
void mm_add_number(json_t *object, const char *key, json_int_t amount);

/* Whether a list, whose entries are apart by any of `separators`, has this entry. */
bool mm_list_has(const char *list, const char *separators, const char *entry);

/* child.c: other programs. */

/*
 * Runs a program with our streams and signals. Returns its wait status, or a negative errno if it
 * could not be started. Meanwhile calls `work`, unless that is NULL: again at once if it returns
 * true, and else after a pause.
 */
int mm_child_run(char **argv, bool (*work)(void));

/* Ends this process as the program ended. Returns the exit status if that was not by a signal. */
int mm_child_mimic(int status);

/* Runs a program, and returns its standard output, to be freed. Its standard error is dropped. */
char *mm_child_output(const char *program, const char *first, const char *second);

/* paths.c: memmon's other files, which are found from where the command is. */
#define MM_PLUGIN "libmemmon-fi.so"
#define MM_CHECKER "fi_memmon-check"
#define MM_PROBE "fi_memmon-probe"
#define MM_INLINE_MODULE "libmemmon-inline.so"
#define MM_TRACER "libmemmon-trace.so"

/* Both return a path to free, and exit if the file is missing. */
char *mm_private_file(const char *name);
char *mm_plugin_folder(void);

/* Where execvp() would find a program; to be freed, or NULL. */
char *mm_find_program(const char *name);

/*
 * Starts a libfabric, given by path or soname, in a fresh process and in our environment. Returns
 * what probe.c prints, as an object of strings; it is empty if that process crashed or hung.
 */
json_t *mm_probe(const char *libfabric);

/*
 * Returns a value for FI_PROVIDER_PATH, to be freed: the plugin's folder, and then every folder
 * that libfabric would search with the value `theirs`.
 */
char *mm_provider_path(const char *theirs);

/* Sets FI_PROVIDER_PATH to that, for our children. */
void mm_enable_plugin(void);

/* launchers.c: makes launchers pass memmon's variables to other nodes. It may replace arguments. */
void mm_launchers_prepare(char **argv);

/* Quotes a file's name for FI_MEMMON_REPORT and for a shell; to be freed. */
char *mm_pattern_quote(const char *name, bool keep_percent);

/* collect.c: the summary of "fi_memmon run". */

struct mm_wishes {
	const char *output, *trace, *shared;
	bool require, verbose, json;
};

/* Sets the variables through which our descendants report. Exits on failure. */
void mm_collect_start(const struct mm_wishes *wishes);

/*
 * Prints the summary, unless `status`, from mm_child_run(), says that the command never started.
 * Returns whether the command's status stands; if not, "run" exits with MM_EXIT_FINDING.
 */
bool mm_collect_finish(int status);

/* records.c: the reader's side of struct mm_record. */
json_t *mm_report_of(const struct mm_record *record);

/* Makes a memfd that our descendants find through `variable`. Exits on failure. */
int mm_share(const char *name, const char *variable);

/* Makes a memfd in which every descendant that uses memmon puts its record. */
int mm_records_create(void);

/* Whether RLIMIT_FSIZE lets a process add its record; if not, it says so. */
bool mm_records_fit(void);

/* Visits the records in a memfd, oldest first. Returns how many are of another version. */
size_t mm_records_visit(int fd, void (*visit)(const struct mm_record *record, void *arg),
			void *arg);

/* live.c: reads the statistics of a running process through /proc, without stopping it. */

/*
 * Fails with -ESRCH if the process is gone, -EACCES if we may not inspect it, -ENODATA if it has
 * no statistics, and -EPROTO if they are of another version of memmon.
 */
int mm_live_report(long pid, json_t **report);

/*
 * The reports of all processes that we may inspect. Adds to the array `without` the pids of those
 * that have libfabric and an open RDMA device, but no statistics that we can read.
 */
json_t *mm_live_reports(json_t *without);

/* Adds to a report its share of mm_regions_by_thread(), which may be NULL. */
void mm_live_add_regions(json_t *report, const json_t *threads);

/*
 * regions.c: asks the kernel over RDMA netlink, and maps the id of each thread that has registered
 * memory to its "regions" and "region_bytes". Returns NULL if that fails, and then says `why`.
 */
json_t *mm_regions_by_thread(const char **why);

/* reader.c: finds reports in a file, among any other text. */

/* `text` is the report's JSON as it stands in the file. The visitor must not change `report`. */
typedef void mm_report_visitor(json_t *report, const char *text, size_t len, void *arg);

/* Returns false, after a message, unless the file held reports and all of them were sound. */
bool mm_read_reports(const char *path, mm_report_visitor *visit, void *arg);

/* summary.c: many processes' reports as one. It keeps about 150 bytes for each. */

/* Processes that differ in nothing but their identity and counts. */
struct mm_profile {
	json_t *facts; /* strings, by the names that "differences" uses, and by MM_FACT_* */
	json_t *key; /* the members of a report that the facts come from */
	size_t count;
	json_t *group; /* for mm_groups() */
	struct mm_profile *next;
};

/* Facts that are printed but not compared. */
#define MM_FACT_PROTECTION ".protection"
#define MM_FACT_UNUSED ".unused"
#define MM_FACT_PROCESS ".process"
#define MM_FACT_SOURCE ".source "

enum { MM_ABSENT = -1, MM_NULL = -2 };

struct mm_process {
	json_int_t pid, hits, misses, invalidated, declined;
	json_int_t rank, size, regions, region_bytes; /* or MM_ABSENT or MM_NULL */
	const char *host, *program, *step; /* equal strings have equal addresses */
	struct mm_profile *profile;
	bool forked;
	off_t offset; /* of its JSON in the spool */
	size_t len;
};

struct mm_summary {
	struct mm_process *processes; /* by rank, once the summary is finished */
	size_t count, capacity;
	struct mm_profile *profiles;
	json_t *total;
	json_t *offenders; /* an array, largest first, once the summary is finished */
	json_t *peak; /* the report with the most pinned memory, or NULL */
	json_t *differences;

	/* From mm_summary_count_ranks(). The arrays hold ranks. */
	json_t *missing, *duplicates;
	json_int_t size, ranks_seen;
	bool size_unknown;
	size_t unreadable; /* processes or reports that exist, but could not be included */

	json_t *strings, *profile_index;
	FILE *spool; /* a temporary file, if JSON is to be printed */
};

struct mm_summary *mm_summary_create(bool json);
void mm_summary_destroy(struct mm_summary *summary);

/* An mm_report_visitor whose `arg` is the summary. `text` may be NULL. */
void mm_summary_add(json_t *report, const char *text, size_t len, void *arg);
void mm_summary_finish(struct mm_summary *summary);

/* Prints a finished summary on one line, with the members of `extra`, which it takes over. */
void mm_summary_print_json(FILE *out, const struct mm_summary *summary, json_t *extra);

/* verdict.c: what a finished summary amounts to. */

/* Finds the ranks that are missing, and those that appear twice. */
void mm_summary_count_ranks(struct mm_summary *summary);

enum mm_verdict mm_verdict(const struct mm_summary *summary);
const char *mm_verdict_name(enum mm_verdict verdict);

/* The number of processes whose "protection" is this. */
size_t mm_count_protection(const struct mm_summary *summary, const char *protection);

/* Whether memmon was unused somewhere, input was bad, or a rank aborted, differs or is missing. */
bool mm_summary_has_finding(const struct mm_summary *summary);

/* differences.c: groups of processes. A group has "ranks", "hosts", and "pids" for the unranked. */

/* Maps each value of a fact, but `except`, to the group of the processes that have it. */
json_t *mm_groups(const struct mm_summary *summary, const char *fact, const char *except);

/* As in "ranks 0-3, 7 on n1, n2" or "pid 812". Returns a string to free. */
char *mm_group_name(const json_t *group);

/* Maps each fact of the summary to its values, and each value to a number of processes. */
json_t *mm_tally_facts(const struct mm_summary *summary);

/* An array of the groups of processes that differ from the most in some respect. */
json_t *mm_differences(const struct mm_summary *summary);

/* print.c: a summary for people. */

/* An entry of "sources", and a report's kind of process. Both return a string to free. */
char *mm_describe_source(const json_t *source);
char *mm_describe_process(const json_t *report);

enum {
	MM_PRINT_DETAILS = 1, /* processes, sources and owners, even if nothing is wrong */
	MM_PRINT_LIVE = 2, /* the processes run on this node, and their table is always shown */
};

void mm_summary_print(FILE *out, const struct mm_summary *summary, unsigned int flags);
void mm_processes_print(FILE *out, const struct mm_summary *summary, bool heading);

/* tracer.c: the reader's side of trace/ring.h. It writes a trace of our descendants to a file. */

/* Exits if the file cannot be written. */
void mm_tracer_start(const char *path);

/* Writes some of what has arrived, and returns whether there was anything. */
bool mm_tracer_drain(void);

/* Takes note of what a process's sources could not see. */
void mm_tracer_review(const struct mm_record *record);

/* Writes the rest, and returns the "trace" member. `summary` covers this node only. */
json_t *mm_tracer_finish(const struct mm_summary *summary);
void mm_tracer_print(FILE *out, const json_t *trace, bool protected);

/* events.c: the lines of a trace. fi_memmon(1) documents their names. */
json_t *mm_event_line(const struct mm_event *event);

/* The line for a release under the registration that `made` describes. */
json_t *mm_stale_line(const struct mm_event *made, const struct mm_event *release);

/* pinned.c: follows a trace to know which registrations hold pages. */

/* Calls `stale` with the event that made each registration which `event` leaves stale. */
void mm_pinned_follow(const struct mm_event *event,
		      void (*stale)(const struct mm_event *made, const struct mm_event *release));
void mm_pinned_forget_all(void);
