// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ops of the files source. It has two methods, and takes the first that a mapping can have:
 *
 *	inotify	  any file; a hit takes constant time; needs a handle and one of few instances
 *	an alias  shared small pages, anonymous ones too; a hit reads an entry for each page
 */
#include "files.h"

#define BIT MM_SOURCE(MM_BY_FILES)

/* What is kept for a watch, whose word points here. */
struct record {
	struct mm_node node; /* in `aliases`, while it has one */
	struct mm_inotify_set set;
	struct mm_alias alias;
};

/* Under the table lock. */
static struct mm_pool pool = { .record_size = sizeof(struct record) };
static struct mm_tree aliases;

/* Of the request between admit() and subscribe(). Under the control lock. */
static struct record pending;

static struct record *record_of(const struct memmon_watch *watch)
{
	return (struct record *)(uintptr_t)watch->data[MM_BY_FILES];
}

static void update(struct mm_coverage *coverage, bool first)
{
	bool chosen = coverage->allowed && coverage->files != MM_FILES_NONE;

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
	memset(&aliases, 0, sizeof(aliases));
}

static void describe(struct mm_request *request)
{
	struct mm_region *region = &request->region;
	struct mm_mapping mapping;

	for (uintptr_t at = region->pages.start; at < region->pages.end; at = mapping.range.end) {
		struct mm_file file;

		if (mm_vma_find(at, &mapping)) {
			region->kind |= MM_ON_OTHER | MM_WRITTEN_BACK;
			return;
		}
		if (!(mapping.kind & MM_FILE))
			continue;
		file = mm_file_identify(&mapping);
		mm_file_close(&file);
		region->kind |= file.kind;
		if (mapping.shared && (file.kind & (MM_ON_DISK | MM_ON_OTHER)))
			region->kind |= MM_WRITTEN_BACK;
	}
}

/* An inline mmap() may have put another file where the VMA cache has this one. */
static bool has_inode(const struct mm_mapping *cached)
{
	struct mm_mapping now;

	return !mm_vma_read(cached->range.start, &now) && now.inode == cached->inode;
}

static enum mm_reason watch_file(const struct mm_request *request, const struct mm_mapping *mapping,
				 struct mm_range pages, struct mm_file *file)
{
	/* mremap() duplicates no private or hugetlbfs mapping. */
	bool needed = !mapping->shared || file->huge;
	/* Without the file's name, a wrong inode would have another file watched. */
	bool certain = file->handle >= 0 || request->coverage.plain || mm_vma_can_query() ||
		       (needed && has_inode(mapping));
	enum mm_reason reason = certain ? mm_inotify_add(file, needed, &pending.set) : MM_NO_HANDLE;

	if (reason != MM_ACCEPTED && !needed)
		reason = mm_alias_add(&pending.alias, pages, request);
	if (reason == MM_NO_HANDLE && certain && file->handle < 0 && mm_file_search(file))
		reason = file->kind & MM_NOT_REGULAR ? MM_DEVICE
						     : mm_inotify_add(file, true, &pending.set);
	/*
	 * Another process may have taken the pages since they were pinned. Pinning has mapped every
	 * page, so a missing page table entry shows that.
	 */
	if (reason == MM_ACCEPTED && request->watch.pinning >= MM_PINNED &&
	    !request->coverage.valgrind && mm_pagemap_open() && !mm_pagemap_present(pages))
		return MM_TRY_AGAIN;
	return reason;
}

static enum mm_reason watch_mapping(const struct mm_request *request,
				    const struct mm_mapping *mapping)
{
	struct mm_range pages = mm_range_clip(mapping->range, request->region.pages);
	enum mm_reason reason = MM_ACCEPTED;

	if (mapping->kind & MM_FILE) {
		struct mm_file file = mm_file_identify(mapping);

		reason = file.kind & (MM_ON_OTHER | MM_NOT_REGULAR)
				 ? MM_FILE_SYSTEM
				 : watch_file(request, mapping, pages, &file);
		mm_file_close(&file);
	} else if (mapping->kind & MM_SHARED) {
		reason = mm_alias_add(&pending.alias, pages, request);
	}
	return request->coverage.files == MM_FILES_ALL && reason != MM_TRY_AGAIN ? MM_ACCEPTED
										 : reason;
}

static enum mm_reason admit(struct mm_request *request)
{
	struct mm_range pages = request->region.pages;
	enum mm_reason reason = MM_ACCEPTED;
	struct mm_mapping mapping;

	if (!(request->chosen & BIT))
		return MM_ACCEPTED;
	pending = (struct record){ 0 };
	request->watch.sources |= BIT;
	request->watch.data[MM_BY_FILES] = (uintptr_t)&pending;
	for (; !mm_range_empty(pages) && reason == MM_ACCEPTED; pages.start = mapping.range.end) {
		int ret = mm_vma_find(pages.start, &mapping);

		if (ret)
			return mm_vma_reason(ret);
		reason = watch_mapping(request, &mapping);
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
	if (!mm_range_empty(record->alias.reserved))
		mm_tree_insert(&aliases, &record->node, record->alias.reserved);
	request->watch.data[MM_BY_FILES] = (uintptr_t)record;
	return MM_ACCEPTED;
}

/* The alias goes at once, or it would keep a deleted file alive. */
static void expire(struct memmon_watch *watch, struct mm_range pages)
{
	struct record *record = record_of(watch);

	if (record != &pending && !mm_range_empty(record->alias.reserved))
		mm_tree_remove(&aliases, &record->node);
	mm_alias_unmap(&record->alias);
}

static void unsubscribe(struct memmon_watch *watch, struct mm_range pages)
{
	struct record *record = record_of(watch);

	expire(watch, pages);
	if (record != &pending)
		mm_pool_put(&pool, &record->node);
}

/* A program that takes an area which it knows to be free, by MAP_FIXED, must find no alias there.
 */
static void release(struct mm_range pages, enum mm_timing timing)
{
	if (timing == MM_WILL_UNMAP && mm_tree_first(&aliases, pages))
		mm_table_request_flush();
}

static bool valid(struct memmon_watch *watch, struct mm_range bytes)
{
	const struct record *record = record_of(watch);

	if ((!record->set.files || mm_inotify_unchanged(&record->set)) &&
	    mm_alias_has(&record->alias, mm_pages(bytes.start, mm_range_len(bytes))))
		return true;
	mm_table_expire(watch, MM_BY_FILES);
	return false;
}

/* A file on hugetlbfs can have no alias, and offers a handle only now if it is closed next. */
static void mapped(const struct mm_new_mapping *mapping)
{
	struct mm_file file;

	if (!mapping->huge_file || !(mapping->protection & PROT_WRITE))
		return;
	file = mm_file_of_descriptor(mapping->fd);
	if (file.huge)
		mm_inotify_add(&file, true, &(struct mm_inotify_set){ 0 });
	mm_file_close(&file);
}

const struct mm_source mm_files_source = {
	.update = update,
	.stop = stop,
	.reset = reset,
	.describe = describe,
	.admit = admit,
	.subscribe = subscribe,
	.expire = expire,
	.unsubscribe = unsubscribe,
	.release = release,
	.ranges = &aliases,
	.valid = valid,
	.mapped = mapped,
};
