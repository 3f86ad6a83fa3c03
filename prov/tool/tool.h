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
char *mm_format_list(const char *format, va_list args) MM_VPRINTF(1);

/* getopt_long() that answers 'h' with `help` and refuses bad options. Start `letters` with ':'. */
int mm_option(int argc, char **argv, const char *letters, const struct option *options,
	      const char *help);

/* A whole number from 1 to `max`; anything else is refused as a bad `what`. */
long mm_positive(const char *text, long max, const char *what);

/* Prints a line in which no name can move the cursor or start another line. */
void mm_line(FILE *out, const char *format, ...) MM_PRINTF(2);

/* A JSON string of at most `max` bytes, whatever they are. */
json_t *mm_json_text(const char *bytes, size_t max);
#define mm_json_string(text) mm_json_text(text, SIZE_MAX)

/* Prints a value on one line. */
void mm_json_print(FILE *out, const json_t *value);

/* Returns false, after a message, if any output was lost. */
bool mm_flush(FILE *out, const char *name);

/* The status of a command that has printed its result. Lost output counts as bad usage. */
int mm_exit_status(bool finding);

/* Opens a file for writing, or exits. */
FILE *mm_create(const char *path);

static inline bool mm_get_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline const char *mm_get_text(const json_t *object, const char *key, const char *fallback)
{
	return json_string_value(json_object_get(object, key)) ?: fallback;
}

/* Whether a list, whose entries are apart by any of `separators`, has this entry. */
bool mm_list_has(const char *list, const char *separators, const char *entry);

/* memory.c: what lasts until mm_forget(). */

/* Takes over memory from malloc(), or NULL, and returns it. */
void *mm_keep(void *allocated);
void *mm_array(size_t count, size_t size);

/* Equal strings get equal addresses from both. */
const char *mm_intern(const char *text);
const char *mm_phrase(const char *format, ...) MM_PRINTF(1);

void mm_forget(void);

/* Adds to an array from malloc(), which starts as NULL. */
#define MM_APPEND(array, count, value) \
	((array) = mm_grow(array, count, sizeof(__typeof__(*(array)))), \
	 (array)[(count)++] = (value))
void *mm_grow(void *array, size_t count, size_t size);

#define MM_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Adds to a count, which stays at the largest that JSON can hold. */
static inline void mm_add(int64_t *count, int64_t more)
{
	if (__builtin_add_overflow(*count, more, count))
		*count = INT64_MAX;
}

/* child.c: other programs. */

/*
 * Runs a program with our streams and signals. Returns its wait status, or a negative errno if it
 * could not be started. Meanwhile calls `work`, unless that is NULL: again at once if it returns
 * true, and else after a pause.
 */
int mm_child_run(char **argv, bool (*work)(void));

/* Ends this process as the program ended. Returns the exit status if that was not by a signal. */
int mm_child_mimic(int status);

/* Runs a program, and returns its standard output. Its standard error is dropped. */
char *mm_child_output(const char *const *argv);

/* paths.c: memmon's other files, which are found from where the command is. */
#define MM_PLUGIN "libmemmon-fi.so"
#define MM_CHECKER "fi_memmon-check"
#define MM_PROBE "fi_memmon-probe"
#define MM_INLINE_MODULE "libmemmon-inline.so"
#define MM_TRACER "libmemmon-trace.so"

/* Both exit if the file is missing. */
const char *mm_private_file(const char *name);
const char *mm_plugin_folder(void);

/* The part of a path before its last slash, which it must have. */
const char *mm_folder_of(const char *file);

/* Whether a folder holds a loadable provider other than memmon. */
bool mm_holds_provider(const char *path);

/*
 * Starts a libfabric, given by path or soname, in a fresh process and in our environment. Returns
 * what probe.c prints, as an object of strings; it is empty if that process crashed or hung.
 */
json_t *mm_probe(const char *libfabric);

/*
 * Returns a value for FI_PROVIDER_PATH: the plugin's folder, and then every folder
 * that libfabric would search with the value `theirs`.
 */
const char *mm_provider_path(const char *theirs);

/* Sets FI_PROVIDER_PATH to that, for our children. */
void mm_enable_plugin(void);

/* launchers.c: makes launchers pass memmon's variables to other nodes. It may replace arguments. */
void mm_launchers_prepare(const char **argv);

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

/* The record as a line of JSON, which lasts until the next call. */
const char *mm_report_of(const struct mm_record *record);

/* Makes a memfd that our descendants find through `variable`. Exits on failure. */
int mm_share(const char *name, const char *variable);

/* Makes a memfd in which every descendant that uses memmon puts its record. */
int mm_records_create(void);

/* Whether RLIMIT_FSIZE lets a process add its record; if not, it says so. */
bool mm_records_fit(void);

#define MM_MAX_RECORDS 65536

/* Visits this version's records in a memfd, oldest first. Fails with -EFBIG past the limit. */
int mm_records_visit(int fd, void (*visit)(const struct mm_record *record, void *arg), void *arg);

/* tracer.c: the reader's side of trace/ring.h. It writes a trace of our descendants to a file. */

/* Exits if the file cannot be written. */
void mm_tracer_start(const char *path);

/* Writes some of what has arrived, and returns whether there was anything. */
bool mm_tracer_drain(void);

/* Takes note of what a process's sources could not see. */
void mm_tracer_review(const struct mm_record *record);

/* Writes the rest. `whole_job` says that every rank was seen on this node. */
void mm_tracer_finish(bool whole_job);

/* The "trace" member of a summary, and the same for people. */
json_t *mm_tracer_json(void);
void mm_tracer_print(FILE *out, bool protected);

/* events.c: the lines of a trace. fi_memmon(1) documents their names. */
json_t *mm_event_line(const struct mm_event *event);

/* The line for a release under the registration that `made` describes. */
json_t *mm_stale_line(const struct mm_event *made, const struct mm_event *release);

/* pinned.c: follows a trace to know which registrations hold pages. */

/* Calls `stale` with the event that made each registration which `event` leaves stale. */
void mm_pinned_follow(const struct mm_event *event,
		      void (*stale)(const struct mm_event *made, const struct mm_event *release));
void mm_pinned_forget_all(void);
