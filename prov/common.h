/* SPDX-License-Identifier: BSD-2-Clause */
/* The files of the plugin that fi_memmon is built from too. None of them uses libfabric. */
#pragma once

#include "state.h"

/* Names the file for a report, as FI_MEMMON_REPORT does. "fi_memmon run --shared" sets it. */
#define MM_SHARED_VARIABLE "MEMMON_RUN_SHARED"

/*
 * text.c and format.c: the report of a process, which is one line of JSON with the names that
 * fi_memmon(1) documents. Both are safe in a signal handler, which snprintf() is not.
 */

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

/* `ended` says how the process ends, or is NULL. */
void mm_report_format(struct mm_text *text, const struct mm_record *record, const char *ended);

const char *mm_status_name(enum mm_status status);

/* symtab.c: the symbol tables of an ELF file, which also name functions that are not exported. */

struct mm_symtab {
	const char *bytes;
	size_t size;
};

/* Maps a file. Returns false, and leaves `file` empty, unless it is an ELF file of this class. */
bool mm_symtab_map(struct mm_symtab *file, const char *path);
void mm_symtab_unmap(struct mm_symtab *file);

/* Whether the file has the program headers of a loaded object, and so was not replaced since. */
bool mm_symtab_matches(const struct mm_symtab *file, const struct dl_phdr_info *object);

/* The address, within the file, of one of libfabric's functions; 0 if it has no symbol. */
ElfW(Addr) mm_symtab_function(const struct mm_symtab *file, const char *name);
