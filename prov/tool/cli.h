/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the command share: options, messages and output. */
#pragma once

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

enum { MM_EXIT_GOOD, MM_EXIT_FINDING, MM_EXIT_USAGE };

#define MM_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define MM_VPRINTF(n) __attribute__((format(printf, n, 0)))

/* Each takes the arguments from its own name on, and returns the exit status. */
int mm_run_main(int argc, char **argv);
int mm_stat_main(int argc, char **argv);
int mm_report_main(int argc, char **argv);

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

/* On one line. */
void mm_json_print(FILE *out, const json_t *value);

/* Returns false, after a message, if any output was lost. */
bool mm_flush(FILE *out, const char *name);

/* For a command that has printed its result: lost output counts as bad usage. */
int mm_exit_status(bool finding);

/* Opens a file for writing, or exits. */
FILE *mm_create(const char *path);

static inline json_int_t mm_get_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline const char *mm_get_text(const json_t *object, const char *key, const char *fallback)
{
	return json_string_value(json_object_get(object, key)) ?: fallback;
}

/* The member of this name, which `make` creates if there is none. */
json_t *mm_get_or_add(json_t *object, const char *key, json_t *(*make)(void));
void mm_add_number(json_t *object, const char *key, json_int_t amount);
