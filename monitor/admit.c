// SPDX-License-Identifier: BSD-2-Clause
/* Admission: finds out what a range is, asks the policy, and has the sources watch it. */
#include "monitor.h"

static enum mm_trust trust_for(const struct mm_request *request)
{
	const struct mm_coverage *coverage = &request->coverage;

	if (!coverage->hooks || coverage->valgrind)
		return MM_ASK_KERNEL;
	/* userfaultfd needs a mapping's true bounds, and checks a guess when it registers it. */
	if (coverage->userfaultfd)
		return MM_MAY_GUESS;
	if (!coverage->plain)
		return coverage->loader ? MM_MAY_GUESS : MM_ASK_KERNEL;
	return request->watch.pinning == MM_UNPINNED ? MM_TRUST_CACHE : MM_TRUST_CACHE_MAPPED;
}

/* Without hooks there is no VMA cache, but a source may know the range from an earlier watch. */
static bool is_known_private(const struct mm_coverage *coverage, struct mm_range pages)
{
	for (size_t i = 0; i < MM_SOURCES && !coverage->hooks; i++)
		if (mm_sources[i]->knows_private && mm_sources[i]->knows_private(pages))
			return true;
	return false;
}

static enum mm_reason describe(struct mm_request *request, bool exactly)
{
	struct mm_range pages = mm_pages((uintptr_t)request->watch.addr, request->watch.len);
	const struct mm_coverage *coverage = &request->coverage;
	struct mm_region *region = &request->region;
	int ret = 0;

	if (!exactly && is_known_private(coverage, pages))
		*region = (struct mm_region){ pages, pages, .kind = MM_PRIVATE, .guessed = true };
	else
		ret = mm_vma_describe(pages, exactly ? MM_ASK_KERNEL : trust_for(request), region);
	if (ret)
		return mm_vma_reason(ret);
	/* dlclose() unmaps a library's .bss too, which is private and anonymous. */
	if (!coverage->loader && !coverage->userfaultfd && mm_vma_in_library(region->pages))
		region->kind |= MM_LIBRARY_DATA;
	for (size_t i = 0; i < MM_SOURCES && (region->kind & MM_FILE); i++)
		if (mm_sources[i]->describe)
			mm_sources[i]->describe(request);
	return MM_ACCEPTED;
}

static enum mm_reason ask_sources(struct mm_request *request)
{
	enum mm_reason reason = MM_ACCEPTED;

	request->watch.sources = request->watch.checks = 0;
	for (size_t i = 0; i < MM_SOURCES && reason == MM_ACCEPTED; i++)
		if (mm_sources[i]->admit)
			reason = mm_sources[i]->admit(request);
	if (reason != MM_ACCEPTED)
		mm_table_cancel(request);
	return reason;
}

static enum mm_reason attempt(struct mm_request *request, bool exactly, struct memmon_watch **watch)
{
	struct mm_decision decision;
	enum mm_reason reason;
	unsigned long flushes;

	/* Whatever lowers the coverage flushes the table, and mm_table_add() notices that. */
	do {
		flushes = mm_table.flushes;
		mm_sources_update(&request->coverage, true);
	} while (flushes != mm_table.flushes);
	/* That loop may have taken in the flush of a fork that gave up waiting for this thread. */
	if (mm_fork_page->forks)
		return MM_TRY_AGAIN;
	/* Where private memory is declined, all memory is. */
	decision = mm_policy(&request->coverage, MM_PRIVATE);
	if (decision.reason != MM_ACCEPTED) {
		mm_sources_explain(&request->coverage, decision.reason);
		return decision.reason;
	}
	if (request->watch.client->stale && mm_notifier_start())
		return MM_NO_RESOURCES;
	reason = describe(request, exactly);
	if (reason != MM_ACCEPTED)
		return reason;
	if (request->region.kind != MM_PRIVATE)
		decision = mm_policy(&request->coverage, request->region.kind);
	/* Other reasons come with the memory, but these come with the process. */
	if (decision.reason == MM_KERNEL_REFUSED || decision.reason == MM_INLINE_CALL)
		mm_sources_explain(&request->coverage, MM_KERNEL_REFUSED);
	request->chosen = decision.sources;
	reason = decision.reason == MM_ACCEPTED ? ask_sources(request) : decision.reason;
	return reason == MM_ACCEPTED ? mm_table_add(request, flushes, watch) : reason;
}

static enum mm_reason decide(struct mm_request *request, struct memmon_watch **watch)
{
	enum mm_reason reason;

	if (mm_fork_page->forks)
		return MM_TRY_AGAIN;
	reason = attempt(request, false, watch);
	/* A guess may be why userfaultfd has declined the range. */
	if (reason != MM_ACCEPTED && request->region.guessed && request->coverage.userfaultfd)
		reason = attempt(request, true, watch);
	mm_stats->coverage = request->coverage;
	if (reason == MM_NO_RESOURCES)
		mm_sources_explain(&request->coverage, reason);
	return reason;
}

/* Names the memory of a declined request for the statistics: its file, or its kind. */
static const char *name_of(const struct mm_region *region, char *path, size_t size)
{
	struct mm_mapping first;

	if (!region->kind)
		return NULL;
	if ((region->kind & (MM_FILE | MM_NVIDIA | MM_PROGRAM_DATA | MM_LIBRARY_DATA)) &&
	    (mm_vma_path(region->bounds, path, size) ||
	     (!mm_vma_find(region->pages.start, &first) && mm_vma_path(first.range, path, size))))
		return path;
	if (region->kind & MM_SEGMENT)
		return "System V memory";
	if (region->kind & MM_HUGE)
		return "anonymous huge pages";
	return region->kind & MM_SHARED ? "shared anonymous memory" : "private anonymous memory";
}

static __attribute__((noinline)) void count_decline(const struct mm_request *request,
						    enum mm_reason reason)
{
	char path[256];

	mm_stats_decline(reason, request->watch.addr, request->watch.len,
			 name_of(&request->region, path, sizeof(path)));
}

enum mm_reason mm_admit(struct memmon *client, const void *addr, size_t len,
			enum mm_pinning pinning, struct memmon_watch **watch)
{
	struct mm_request request;
	enum mm_reason reason;
	const char *flushed;

	/* Only what is read before it is set: clearing it all would take a tenth of a miss. */
	atomic_init(&request.watch.state, MM_WATCH_FREE);
	request.watch.client = client;
	request.watch.addr = addr;
	request.watch.len = len;
	request.watch.pinning = (uint8_t)pinning;
	request.region.kind = 0;
	request.region.guessed = false;
	reason = decide(&request, watch);
	/* Hooks must not log, so the next miss tells of a flush. */
	flushed = mm_table_flush_reason();
	if (flushed)
		mm_debug("flushed every watch: %s", flushed);
	if (reason == MM_ACCEPTED)
		mm_count(&mm_stats->watches);
	else
		count_decline(&request, reason);
	return reason;
}
