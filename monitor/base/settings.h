/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings of fi_memmon(7). */
#pragma once

#include <stdbool.h>

#include "record.h"

#define MM_SOURCE(cause) (1U << (cause))
#define MM_SELECTABLE_SOURCES \
	(MM_SOURCE(MM_BY_MEMHOOKS) | MM_SOURCE(MM_BY_USERFAULTFD) | MM_SOURCE(MM_BY_IMPORT))

/* The settings as the user typed them; NULL where unset. */
struct mm_words {
	const char *sources, *files, *cuda, *report, *cache;
	const char *monitor; /* FI_MR_CACHE_MONITOR */
};

/* What the settings ask of the provider. Clients of the C API heed only MM_OFF. */
enum mm_stance {
	MM_IN_CHARGE,
	MM_OFF, /* FI_MEMMON_SOURCES=off */
	MM_CACHE_DISABLED, /* FI_MR_CACHE_MONITOR=disabled */
};

enum mm_report_mode { MM_REPORT_OFF, MM_REPORT_STDERR, MM_REPORT_FILE };

enum mm_files_mode {
	MM_FILES_WATCHED, /* the default: cached if the files source can watch them */
	MM_FILES_ALL, /* FI_MEMMON_FILES=on */
	MM_FILES_NONE, /* FI_MEMMON_FILES=off */
};

struct mm_settings {
	enum mm_stance stance;
	unsigned int sources; /* those allowed; none if off or after an error */
	unsigned int named; /* those asked for by name */
	bool insisted; /* FI_MEMMON_SOURCES is set */
	bool provider_cache; /* FI_MEMMON_CACHE=provider */
	enum mm_files_mode files;
	bool cuda;
	enum mm_report_mode report;
	char error[256];
};

/* Pure. A bad word is described in `error`. */
void mm_settings_parse(struct mm_settings *settings, const struct mm_words *words);

/* The process's settings. The first call reads the environment, unless the provider came first. */
const struct mm_settings *mm_settings(void);

#pragma GCC visibility push(default)

/*
 * Parses libfabric's parameters into `parsed`, and makes them the process's settings. If a client
 * of the C API has fixed the settings already, they stay, and `parsed` gets their sources.
 */
void memmon_private_configure(const struct mm_words *words, struct mm_settings *parsed);

#pragma GCC visibility pop
