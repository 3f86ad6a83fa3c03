/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of fi_memmon and its checker share, by file. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "common.h"
#include "probe.h"
#include "trace/ring.h"

enum { MM_EXIT_GOOD, MM_EXIT_FINDING, MM_EXIT_USAGE };

/* run.c, stat.c, report.c: each takes the arguments from its name on, and returns the status. */
int mm_run_main(int argc, char **argv);
int mm_stat_main(int argc, char **argv);
int mm_report_main(int argc, char **argv);

/* cli.c: options, messages and output. */

/* Prints a line in which no name can move the cursor or start another line. */
#define mm_line(out, ...) mm_put_line(out, mm_format(__VA_ARGS__))
void mm_put_line(FILE *out, char *text);

#define mm_complain(...) mm_line(stderr, "fi_memmon: " __VA_ARGS__)
#define mm_refuse(...) (mm_complain(__VA_ARGS__), exit(MM_EXIT_USAGE))

/* An option sets `flag`, or else takes an argument, which it leaves in `value`. */
struct mm_option {
	char letter;
	const char *name, *help;
	bool *flag;
	const char *argument, **value;
	enum { MM_LAST_COUNTS, MM_ONLY_ONCE, MM_JOIN_BY_COMMAS } if_repeated;
};

/* Returns the other arguments. It answers --help, and refuses bad options. */
char **mm_parse(int argc, char **argv, const char *usage, const struct mm_option *options,
		bool end_at_word);

/* A JSON string of at most `max` bytes, whatever they are; null if `bytes` is NULL. */
json_t *mm_json_text(const char *bytes, size_t max);
#define mm_json_string(text) mm_json_text(text, SIZE_MAX)

/* Returns false, after a message, if any output was lost. */
bool mm_flush(FILE *out, const char *name);

/* The status of a command that has printed its result. Lost output counts as bad usage. */
int mm_exit_status(bool finding);

/* Opens a file for writing, or exits. */
FILE *mm_create(const char *path);

/* Closes the file, and returns its text, which is empty if `in` is NULL. */
char *mm_read_all(FILE *in);

/* Whether a list, whose entries are apart by any of `separators`, has this entry. */
bool mm_list_has(const char *list, const char *separators, const char *entry);

/* memory.c: what lasts until mm_forget(). */

/* Exits if an allocation has failed. */
void *mm_need(void *allocated);

/* Returns text from malloc(). */
char *mm_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Takes over memory from malloc(), or NULL, and returns it. */
void *mm_keep(void *allocated);
void *mm_array(size_t count, size_t size);

/* Equal strings get equal addresses. mm_intern() takes over text from malloc(). */
#define mm_phrase(...) mm_intern(mm_format(__VA_ARGS__))
const char *mm_intern(char *text);

void mm_forget(void);

/* A list is a struct with `at`, from malloc() or NULL, and `count`. */
#define MM_APPEND(list, ...) \
	((list).at = mm_grow((list).at, (list).count, sizeof(__typeof__(*(list).at))), \
	 (list).at[(list).count++] = __VA_ARGS__)
#define MM_FOR_EACH(item, list) \
	for (__auto_type(item) = (list).at; (item) && (item) < (list).at + (list).count; (item)++)
#define MM_LIST(type) \
	struct { \
		__typeof__(type) *at; \
		size_t count; \
	}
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

/* Returns a program's standard output, and drops its errors. `setting` is NAME=VALUE, or NULL. */
char *mm_child_output(const char *const *argv, const char *setting);

/* paths.c: memmon's other files, which are found from where the command is. */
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
 * Starts a libfabric, given by path or soname, in a fresh process. Returns an array by enum
 * mm_answer, which is all NULL if that process crashed or hung.
 */
const char **mm_probe(const char *libfabric, const char *option, const char *setting);

/*
 * Returns a value for FI_PROVIDER_PATH: the plugin's folder, and then every folder that libfabric
 * would search with the value `theirs`, or if that is NULL, in our environment.
 */
const char *mm_provider_path(const char *theirs);

/* launchers.c: makes launchers pass memmon's variables to other nodes. It may replace arguments. */
void mm_launchers_prepare(const char **argv);

/* Quotes a file's name for FI_MEMMON_REPORT and for a shell. */
char *mm_pattern_quote(const char *name, bool keep_percent);

/* records.c: the reader's side of struct mm_record. */

/* The record as a line of JSON, which lasts until the next call. */
const char *mm_report_of(const struct mm_record *record);

/* Makes a memfd that our descendants find through `variable`. Exits on failure. */
int mm_share(const char *name, const char *variable);

/* Whether RLIMIT_FSIZE lets a process add its record; if not, it says so. */
bool mm_records_fit(void);

#define MM_MAX_RECORDS 65536

/* Reads on to this version's next record. Returns 1, 0 at the end, or -EFBIG past the limit. */
int mm_records_next(int fd, struct mm_record *record);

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

/* pinned.c: follows a trace to know which registrations hold pages. */

/* Calls `stale` with the event that made each registration which `event` leaves stale. */
void mm_pinned_follow(const struct mm_event *event,
		      void (*stale)(const struct mm_event *made, const struct mm_event *release));
void mm_pinned_forget_all(void);
