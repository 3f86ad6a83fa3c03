/* SPDX-License-Identifier: BSD-2-Clause */
/* What the rest of the plugin knows of verbs' domains. */
#pragma once

#include "provider.h"

struct mm_verbs_settings {
	bool cache; /* memmon caches; else it only locks what needs it */
	bool imports; /* runtimes' monitors are heeded */
	bool monitored; /* memmon is the monitor of this provider's own caches */
	bool has_max_size;
	size_t max_count, max_size;
};

/*
 * verbs.c: comes between libfabric and the domains of this verbs provider, which has not opened a
 * fabric yet. Returns false if it cannot.
 */
bool mm_verbs_intercept(struct fi_provider *verbs, const struct mm_verbs_settings *settings);

/* domains.c */

/* Waits until no lookup is in the own cache of any verbs domain, and keeps new ones out. */
void mm_domains_lock(void);
void mm_domains_unlock(void);

/* At exit: memmon's thread deregisters nothing from now on. */
void mm_domains_finish(void);

/* Records why verbs keeps its own cache. */
void mm_domains_note_why_not(const char *why);
