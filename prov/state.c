// SPDX-License-Identifier: BSD-2-Clause
#include "state.h"

const struct mm_meaning mm_meanings[MM_WHYS] = {
	[MM_WHY_NOT_LOADED] = { MM_UNPROTECTED, "none", "not_loaded",
				"libfabric did not load the plugin" },
	[MM_WHY_MONITOR] = { MM_PROTECTED, "full", "monitor" },
	[MM_WHY_BAD_SETTING] = { MM_UNVERIFIED, "uncached", "bad_setting",
				 "a setting is wrong, so nothing is cached" },
	[MM_WHY_OFF] = { MM_UNPROTECTED, "none", "off" },
	[MM_WHY_CACHE_DISABLED] = { MM_UNUSED, "uncached", "cache_disabled" },
	[MM_WHY_KDREG2] = { MM_UNUSED, "kdreg2", "kdreg2" },
	[MM_WHY_HFI1] = { MM_UNPROTECTED, "none", "hfi1" },
	[MM_WHY_EARLIER_IMPORT] = { MM_UNPROTECTED, "none", "earlier_import" },
	[MM_WHY_OLD_LIBFABRIC] = { MM_UNPROTECTED, "none", "old_libfabric" },
	[MM_WHY_EMBEDDED_LIBFABRIC] = { MM_UNPROTECTED, "none", "embedded_libfabric" },
	[MM_WHY_SECOND_LIBFABRIC] = { MM_UNPROTECTED, "none", "second_libfabric" },
	[MM_WHY_SEPARATE_PROVIDER] = { MM_UNPROTECTED, "none", "separate_provider" },
	[MM_WHY_LIBFABRIC_RACE] = { MM_UNPROTECTED, "none", "libfabric_race" },
	[MM_WHY_OWN_CACHE] = { MM_PROTECTED, "full" },
	[MM_WHY_NO_DOMAIN] = { MM_UNUSED, "idle", NULL,
			       "no domain with a registration cache was opened: either no domain "
			       "at all, or one of a provider that has no cache, such as tcp" },
	[MM_WHY_NO_REGISTRATION] = { MM_UNUSED, "full", NULL,
				     "no memory was registered through the cache" },
	[MM_WHY_NOT_CACHING] = { MM_UNUSED, "uncached", NULL,
				 "a source that it needs does not run; see \"fi_memmon check\"" },
	[MM_WHY_PARTIAL] = { MM_UNPROTECTED, "partial", NULL,
			     "the sources that ran can miss a release; see \"fi_memmon check\"" },
	[MM_WHY_UNRECORDED] = { MM_UNVERIFIED, "unknown", NULL,
				"the report does not say whether it was protected" },
};

bool mm_sources_suffice(const struct mm_stats *stats)
{
	struct mm_decision decision = mm_policy_of(stats, MM_PRIVATE);

	/* While the scan is under way, nothing is cached. */
	return decision.reason == MM_TRY_AGAIN ||
	       (decision.reason == MM_ACCEPTED && !decision.partial);
}

enum mm_why mm_noted(const struct mm_record *record)
{
	uint32_t why = mm_notes(record)->why;

	return why < MM_WHY_OWN_CACHE ? why : MM_WHY_NOT_LOADED;
}

/* For a process that has a cache under memmon. `served` is the reason if all is well. */
static enum mm_why judge_sources(const struct mm_stats *stats, enum mm_why served)
{
	if (mm_sources_suffice(stats))
		return mm_stats_misses(stats) ? served : MM_WHY_NO_REGISTRATION;
	return stats->watches && mm_policy_of(stats, MM_PRIVATE).partial ? MM_WHY_PARTIAL
									 : MM_WHY_NOT_CACHING;
}

enum mm_why mm_judge(const struct mm_record *record)
{
	const struct mm_stats *stats = &record->stats;
	const struct mm_notes *notes = mm_notes(record);
	enum mm_why noted = mm_noted(record);
	/* Without a domain or a trace, watches are those of a client's own cache. */
	bool has_client = stats->watches && !notes->started && !notes->traced;
	bool has_verbs = stats->cache.domains && !stats->cache.why_not[0];
	bool in_charge =
		noted == MM_WHY_MONITOR || (notes->verbs_alone && !stats->cache.why_not[0]);

	if (noted == MM_WHY_OFF || noted == MM_WHY_SECOND_LIBFABRIC || noted == MM_WHY_BAD_SETTING)
		return noted;
	if (mm_policy_of(stats, MM_PRIVATE).reason == MM_BAD_SETTING)
		return MM_WHY_BAD_SETTING;
	if (noted == MM_WHY_MONITOR && (notes->started || stats->cache.domains))
		return judge_sources(stats, MM_WHY_MONITOR);
	if (has_verbs || (noted == MM_WHY_NOT_LOADED && has_client))
		return judge_sources(stats, MM_WHY_OWN_CACHE);
	if ((in_charge || mm_meanings[noted].verdict != MM_UNPROTECTED) && has_client &&
	    mm_policy_of(stats, MM_PRIVATE).partial)
		return MM_WHY_PARTIAL;
	return in_charge ? MM_WHY_NO_DOMAIN : noted;
}

enum mm_why mm_why_published(const char *protection, const char *role, bool unused)
{
	enum mm_why found = MM_WHY_UNRECORDED;

	if (!strcmp(protection, "full") && unused)
		return MM_WHY_NO_REGISTRATION;
	for (enum mm_why why = 0; why < MM_WHYS; why++) {
		const struct mm_meaning *meaning = &mm_meanings[why];

		if (why == MM_WHY_NO_REGISTRATION || strcmp(meaning->protection, protection) != 0)
			continue;
		if (meaning->role && !strcmp(meaning->role, role))
			return why;
		if (!meaning->role || found == MM_WHY_UNRECORDED)
			found = why;
	}
	return found;
}
