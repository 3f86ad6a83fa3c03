/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a process, and the reason for it. Every published word for them comes from here. */
#pragma once

#include "base/base.h"

/* The state of a process, and of a job. */
enum mm_verdict { MM_PROTECTED, MM_UNUSED, MM_UNVERIFIED, MM_UNPROTECTED };

enum mm_why {
	/* What the plugin notes as it loads. */
	MM_WHY_NOT_LOADED,
	MM_WHY_MONITOR, /* it is the monitor of libfabric's caches */
	MM_WHY_BAD_SETTING,
	MM_WHY_OFF,
	MM_WHY_CACHE_DISABLED,
	MM_WHY_KDREG2,
	MM_WHY_HFI1,
	MM_WHY_EARLIER_IMPORT,
	MM_WHY_OLD_LIBFABRIC,
	MM_WHY_EMBEDDED_LIBFABRIC, /* whose functions have no symbols */
	MM_WHY_SECOND_LIBFABRIC,
	MM_WHY_SEPARATE_PROVIDER,
	MM_WHY_LIBFABRIC_RACE, /* another provider's cache cannot be notified safely */
	/* What mm_judge() makes of that and the statistics. */
	MM_WHY_OWN_CACHE, /* not the monitor, but verbs domains or a client use memmon */
	MM_WHY_NO_DOMAIN,
	MM_WHY_NO_REGISTRATION,
	MM_WHY_NOT_CACHING, /* a source is lacking, so nothing is cached */
	MM_WHY_PARTIAL, /* a source is lacking, and ranges were cached */
	MM_WHY_UNRECORDED, /* a stored report does not say */
	MM_WHYS,
};

struct mm_meaning {
	enum mm_verdict verdict;
	const char *protection;
	const char *role; /* NULL if it is that of the reason which the plugin noted */
	const char *words; /* NULL if they are those that the plugin noted */
};

/* The `notes` of a record. */
struct __attribute__((may_alias)) mm_notes {
	_Atomic uintptr_t claimed_by; /* an address that identifies the libfabric below */
	char libfabric[192]; /* the file whose libfabric loaded the plugin */
	uint32_t libfabric_version; /* as from fi_version(), or 0 */
	uint32_t why; /* enum mm_why, up to MM_WHY_LIBFABRIC_RACE */
	char words[320];
	uint32_t verbs_alone; /* no other provider caches on this node, and memmon serves verbs */
	_Atomic uint32_t started; /* a cache of libfabric's has taken memmon as its monitor */
	_Atomic uint32_t traced; /* the counts include the watches of a verbs trace */
};

static inline struct mm_notes *mm_notes(const struct mm_record *record)
{
	_Static_assert(sizeof(struct mm_notes) <= sizeof(record->notes), "the notes fit");

	return (struct mm_notes *)record->notes;
}

/* state.c: pure, and safe in a signal handler. */

extern const struct mm_meaning mm_meanings[MM_WHYS];

/* What the plugin noted, even in a record that another process has damaged. */
enum mm_why mm_noted(const struct mm_record *record);

enum mm_why mm_judge(const struct mm_record *record);

/* The reason behind a stored report's "protection" and "role", and whether it has "unused". */
enum mm_why mm_why_published(const char *protection, const char *role, bool unused);

/* Whether the sources that run in a process see every release that its code can make. */
bool mm_sources_suffice(const struct mm_stats *stats);

/* notes.c: what the plugin writes into its process's record. */

/*
 * Records the libfabric that has loaded the plugin, and returns NULL. Later calls record nothing,
 * and return the first caller's `base`, which is an address that identifies its libfabric.
 */
const void *mm_note_libfabric(const void *base, const char *path, uint32_t version);

/* The first reason not to be the monitor stays, unless it would hide a fault that follows. */
void mm_note_why(enum mm_why why, const char *words);

/* Samples VmPin and RLIMIT_MEMLOCK. Safe in a signal handler. */
void mm_note_pinned(void);

/* A device has registered this many bytes. It samples now and then, so as to catch the peak. */
void mm_note_registered(size_t len);
