// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ops of the files source. It has two methods, and takes the first that a mapping can have:
 *
 *	inotify	  any mapping; a hit takes constant time; needs a handle and one of few instances
 *	an alias  shared mappings of small pages; a hit reads an entry for each page; needs neither
 */
#include "files.h"

#define BIT MM_SOURCE(MM_BY_FILES)
#define SMALL_PAGES 64

/* What is kept for a watch, whose word points here. */
struct record {
	struct mm_node node; /* for the pool */
	struct mm_inotify_set set;
	struct mm_alias alias;
	bool released;
};

/* Under the table lock. */
static struct mm_pool pool = { .record_size = sizeof(struct record) };

/* Of the request between admit() and subscribe(). Under the control lock. */
static struct record pending;

static struct record *record_of(const struct memmon_watch *watch)
{
	return (struct record *)(uintptr_t)watch->data[MM_BY_FILES];
}

static bool is_small(struct mm_range range)
{
	return mm_range_len(range) <= SMALL_PAGES * mm_page_size;
}

static void update(struct mm_coverage *coverage, bool first)
{
	bool chosen = mm_settings()->sources && mm_settings()->files != MM_FILES_NONE;

	if (!first)
		return;
	mm_stats_source(MM_BY_FILES, chosen ? MM_RUNNING : MM_NOT_CHOSEN, "%s",
			chosen ? "" : "not chosen");
	mm_table_listen(MM_BY_FILES, chosen);
}

static void stop(void)
{
	mm_table_listen(MM_BY_FILES, false);
	mm_inotify_stop();
	mm_pagemap_close();
}

static void reset(void)
{
	mm_inotify_reset();
	mm_pagemap_close();
	mm_alias_reset();
	pool.free = NULL;
}

static enum mm_reason watch_by_search(const struct mm_mapping *mapping, struct mm_file *file)
{
	return file->handle < 0 && mm_file_search(mapping, file)
		       ? mm_inotify_add(file, &pending.set)
		       : MM_NO_HANDLE;
}

/* Searching the process's descriptors is slow, so a small buffer tries an alias before that. */
static enum mm_reason watch_file(const struct mm_request *request, const struct mm_mapping *mapping,
				 struct mm_range pages, struct mm_file *file)
{
	bool alias_first = is_small(pages) && mm_file_has_alias(file);
	enum mm_reason reason = mm_inotify_add(file, &pending.set);
	bool needs_handle = reason == MM_NO_HANDLE;

	if (needs_handle && !alias_first)
		reason = watch_by_search(mapping, file);
	if (reason != MM_ACCEPTED && mm_file_has_alias(file)) {
		enum mm_reason alias = mm_alias_add(&pending.alias, pages, request);

		reason = alias == MM_NO_HANDLE && reason == MM_FILE_LIMIT ? reason : alias;
	}
	if (reason != MM_ACCEPTED && needs_handle && alias_first &&
	    watch_by_search(mapping, file) == MM_ACCEPTED)
		return MM_ACCEPTED;
	return reason;
}

/* Whether any of the process's memory is pinned; none is with on-demand paging alone. */
static bool has_pinned_pages(void)
{
	char status[4096];
	const char *line;

	mm_read_text("/proc/self/status", status, sizeof(status));
	line = strstr(status, "VmPin:");
	return !line || strtoul(line + strlen("VmPin:"), NULL, 10);
}

/*
 * libfabric registers first and subscribes afterwards, and another process may take the pages in
 * between. Pinning has mapped every page, so a missing page table entry shows that.
 */
static bool lost_pinned_pages(const struct mm_request *request, struct mm_range pages)
{
	return request->watch.pinning != MM_UNPINNED && !request->coverage.valgrind &&
	       mm_pagemap_open(mm_range_len(pages)) && !mm_pagemap_present(pages) &&
	       has_pinned_pages();
}

static enum mm_reason watch_mapping(const struct mm_request *request,
				    const struct mm_mapping *mapping)
{
	struct mm_range pages = mm_range_clip(mapping->range, request->region.pages);
	struct mm_file file;
	enum mm_reason reason = mm_file_identify(mapping, &file);

	if (reason == MM_ACCEPTED)
		reason = watch_file(request, mapping, pages, &file);
	mm_file_close(&file);
	if (reason == MM_ACCEPTED)
		return lost_pinned_pages(request, pages) ? MM_TRY_AGAIN : MM_ACCEPTED;
	return mm_settings()->files == MM_FILES_ALL && reason != MM_TRY_AGAIN ? MM_ACCEPTED
									      : reason;
}

static enum mm_reason watch_region(const struct mm_request *request)
{
	enum mm_reason reason = MM_ACCEPTED;
	struct mm_mapping mapping;

	for (uintptr_t at = request->region.pages.start;
	     at < request->region.pages.end && reason == MM_ACCEPTED; at = mapping.range.end) {
		/* An inline mmap() may have put another file where the VMA cache has one. */
		int ret = !request->coverage.plain && !mm_vma_can_query()
				  ? mm_vma_read(at, &mapping)
				  : mm_vma_find(at, &mapping);

		if (ret)
			return ret != -EFAULT && mm_settings()->files == MM_FILES_ALL
				       ? MM_ACCEPTED
				       : mm_vma_reason(ret);
		if (mapping.kind & MM_FILE)
			reason = watch_mapping(request, &mapping);
	}
	return reason;
}

static void end_watching(struct record *record)
{
	if (record->released)
		return;
	record->released = true;
	mm_inotify_put(&record->set);
	mm_alias_unmap(&record->alias);
}

static enum mm_reason admit(struct mm_request *request)
{
	enum mm_files_mode mode = mm_settings()->files;
	enum mm_reason reason = MM_ACCEPTED;

	if (mode == MM_FILES_NONE)
		return MM_ACCEPTED;
	if (request->region.kind & MM_FILE) {
		pending = (struct record){ 0 };
		reason = watch_region(request);
		if (reason == MM_ACCEPTED) {
			request->watch.sources |= BIT;
			request->watch.data[MM_BY_FILES] = (uintptr_t)&pending;
		} else {
			end_watching(&pending);
		}
	}
	return reason;
}

static enum mm_reason subscribe(struct mm_request *request)
{
	struct record *record = mm_pool_get(&pool);

	if (!record)
		return MM_NO_RESOURCES;
	mm_count(&mm_stats->file_watches);
	record->set = pending.set;
	record->alias = pending.alias;
	record->released = false;
	request->watch.data[MM_BY_FILES] = (uintptr_t)record;
	return MM_ACCEPTED;
}

/* The alias goes at once, or it would keep a deleted file alive. */
static void expire(struct memmon_watch *watch, struct mm_range pages)
{
	end_watching(record_of(watch));
}

static void unsubscribe(struct memmon_watch *watch, struct mm_range pages)
{
	struct record *record = record_of(watch);

	end_watching(record);
	if (record != &pending)
		mm_pool_put(&pool, &record->node);
}

static bool valid(struct memmon_watch *watch)
{
	const struct record *record = record_of(watch);
	struct mm_range alias = { record->alias.reserved.start, record->alias.end };

	if ((!record->set.since || mm_inotify_unchanged(&record->set)) &&
	    (mm_range_empty(alias) || mm_pagemap_present(alias)))
		return true;
	mm_table_expire(watch, MM_BY_FILES, false);
	return false;
}

static __attribute__((noinline)) void watch_early(const struct mm_new_mapping *mapping)
{
	struct mm_file file;

	if (mm_file_of_new_mapping(mapping, &file))
		mm_inotify_add(&file, NULL);
	mm_file_close(&file);
}

/*
 * A file that is unlinked and closed after mmap() offers a handle only now. Left out are the
 * loader's mappings (MAP_DENYWRITE), and small shared ones, whose alias is cheap to check.
 */
static void mapped(const struct mm_new_mapping *mapping)
{
	if (mapping->fd >= 0 && (mapping->protection & PROT_WRITE) &&
	    !(mapping->flags & MAP_DENYWRITE) &&
	    ((mapping->flags & MAP_TYPE) == MAP_PRIVATE || !is_small(mapping->range)))
		watch_early(mapping);
}

const struct mm_source mm_files_source = {
	.update = update,
	.stop = stop,
	.reset = reset,
	.admit = admit,
	.subscribe = subscribe,
	.expire = expire,
	.unsubscribe = unsubscribe,
	.valid = valid,
	.mapped = mapped,
};
