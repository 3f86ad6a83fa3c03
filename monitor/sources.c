// SPDX-License-Identifier: BSD-2-Clause
/* The list of sources: starts them for the first client, repairs them, and stops them. */
#include <stdio.h>

#include "monitor.h"

#define HOOKS MM_SOURCE(MM_BY_MEMHOOKS)
#define KERNEL MM_SOURCE(MM_BY_USERFAULTFD)

#define OPS_OF(id, name) &mm_##name##_source,
const struct mm_source *const mm_sources[MM_SOURCES] = { MM_EACH_SOURCE(OPS_OF) };

/* Under the control lock. */
static unsigned int clients;
static bool started, valgrind, cuda_asked;

static void warn(const char *what, unsigned int sources)
{
	char why[450] = "";
	size_t used = 0;

	for (size_t i = 0; i < MM_SOURCES && used < sizeof(why); i++)
		if (sources & MM_SOURCE(i))
			used += (size_t)snprintf(why + used, sizeof(why) - used, "%s%s: %s",
						 used ? "; " : "", mm_cause_names[i],
						 mm_stats->sources[i].note);
	memmon_private_warn("%s (%s)", what, why);
}

static void explain(const struct mm_coverage *coverage, enum mm_reason reason)
{
	const char *kernel = mm_stats->sources[MM_BY_USERFAULTFD].note;

	if (reason == MM_NO_SOURCE)
		warn("no source works, so registrations are not cached", MM_SELECTABLE_SOURCES);
	else if (reason == MM_NO_RESOURCES)
		memmon_private_warn("registrations are not cached for now: memory, descriptors or "
				    "threads have run out, or /proc is missing");
	else if (reason == MM_HMM)
		memmon_private_warn("registrations are not cached: %s %s, which only userfaultfd "
				    "sees, and NVIDIA's HMM refuses memory under that; set "
				    "FI_MEMMON_SOURCES=auto,userfaultfd if no GPU kernel uses "
				    "malloc()'s memory",
				    mm_stats->bypasser, mm_stats->bypass);
	else if (reason == MM_KERNEL_REFUSED && coverage->hooks)
		memmon_private_warn(
			"some shared or mapped memory is not cached: %s %s, which "
			"userfaultfd cannot see there; FI_MEMMON_SOURCES=memhooks,import "
			"caches it, at the risk of stale data",
			mm_stats->bypasser, mm_stats->bypass);
	else if (reason == MM_KERNEL_REFUSED && mm_source_chosen(MM_BY_MEMHOOKS))
		warn("shared and mapped memory is not cached without the hooks", HOOKS);
	else if (reason == MM_INLINE_CALL && !coverage->hooks)
		warn("registrations are not cached: on this kernel only the hooks see mprotect() "
		     "replace pages",
		     HOOKS);
	else if (reason == MM_INLINE_CALL)
		memmon_private_warn("registrations are not cached: %s %s (userfaultfd: %s); "
				    "FI_MEMMON_SOURCES=memhooks,import caches them, at the risk of "
				    "stale data",
				    mm_stats->bypasser, mm_stats->bypass,
				    coverage->userfaultfd ? "cannot see that" : kernel);
}

void mm_sources_explain(const struct mm_coverage *coverage, enum mm_reason reason)
{
	static bool explained[MM_REASONS];

	/* A wrong setting has had its message. */
	if (explained[reason] || reason == MM_TRY_AGAIN || !mm_settings()->sources)
		return;
	explained[reason] = true;
	explain(coverage, reason);
}

static void warn_of_named_sources(const struct mm_coverage *coverage)
{
	unsigned int failed = (coverage->hooks ? 0 : HOOKS) | (coverage->userfaultfd ? 0 : KERNEL);
	static bool warned;

	/* If both have failed, mm_sources_explain() says so later: an importer may yet come. */
	if (warned || !(failed & mm_settings()->named) ||
	    (failed == (HOOKS | KERNEL) && !coverage->importers))
		return;
	warn("a source that was asked for does not work", failed & mm_settings()->named);
	warned = true;
}

void mm_sources_update(struct mm_coverage *coverage, bool for_watch)
{
	const struct mm_settings *settings = mm_settings();
	bool first = !started;

	*coverage = (struct mm_coverage){ .for_watch = for_watch,
					  .cuda_asked = cuda_asked,
					  .bad_setting = settings->error[0],
					  .allowed = (uint8_t)settings->sources,
					  .files = (uint8_t)settings->files };
	mm_users_add();
	started = true;
	if (first)
		valgrind = mm_tools_valgrind();
	coverage->valgrind = valgrind;
	coverage->patches_changed = mm_patches_changed();
	if (coverage->patches_changed) {
		mm_table_flush(MM_BY_FLUSH, "another patcher has written to a hooked function");
		mm_patch_check_accept();
	}
	/* Only the hooks on the loader tell of objects that come and go. */
	if (first || !mm_stats->coverage.loader) {
		mm_objects_version++;
		mm_gpu_version++;
	}
	for (size_t i = 0; i < MM_SOURCES; i++)
		if (mm_sources[i]->update)
			mm_sources[i]->update(coverage, first);
	if (settings->named)
		warn_of_named_sources(coverage);
}

void mm_sources_get(bool cuda)
{
	struct mm_coverage coverage;

	clients++;
	cuda_asked |= cuda;
	if (mm_fork_page->forks)
		return;
	mm_sources_update(&coverage, false);
	mm_stats->coverage = coverage;
	/* The VMA cache notes which shared memory is the process's own only once it is filled. */
	if (coverage.plain)
		mm_vma_cache_fill(false);
}

void mm_sources_put(void)
{
	if (--clients)
		return;
	started = false;
	for (size_t i = 0; i < MM_SOURCES; i++)
		if (mm_sources[i]->stop)
			mm_sources[i]->stop();
	mm_notifier_stop();
	mm_vma_close();
}

void mm_sources_reset(void)
{
	started = false;
	for (size_t i = 0; i < MM_SOURCES; i++)
		if (mm_sources[i]->reset)
			mm_sources[i]->reset();
}
