/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The report of a process: one line of JSON, whose names fi_memmon(1) documents. The plugin and
 * fi_memmon both write it. Everything here is safe in a signal handler, which snprintf() is not.
 */
#pragma once

#include "base/base.h"

#define MM_REPORT_KEY "memmon_report"
#define MM_REPORT_FORMAT 1
/* Enough if every byte of a record needed an escape. */
#define MM_REPORT_MAX (8 * sizeof(struct mm_record))

/* Text in a fixed buffer. It is always terminated; what does not fit is dropped, and sets `cut`. */
struct mm_text {
	char *bytes;
	size_t size, len;
	bool cut;
};

void mm_text_add(struct mm_text *text, const char *string);
void mm_text_char(struct mm_text *text, char c);
void mm_text_number(struct mm_text *text, uint64_t number);

/* A JSON string of at most `max` bytes of `string`. What is not UTF-8 becomes U+FFFD. */
void mm_text_quote(struct mm_text *text, const char *string, size_t max);

/* The length of the UTF-8 character that `string` starts with, or 0 if it is none. */
size_t mm_utf8_length(const char *string, size_t max);

/* `ended` says how the process ends, or is NULL. */
void mm_report_format(struct mm_text *text, const struct mm_record *record, const char *ended);

/* The codes that reports use. */
const char *mm_role_name(enum mm_role role);
const char *mm_status_name(enum mm_status status);

/* Whether the sources that run in a process see every release that its code can make. */
bool mm_sources_suffice(const struct mm_stats *stats);
