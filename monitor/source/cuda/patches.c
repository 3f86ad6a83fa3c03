// SPDX-License-Identifier: BSD-2-Clause
/* Hooks each of the driver's functions that free: by a patch, or by UCX's events if UCX has one. */
#include "cuda.h"

_Static_assert(2 * MM_CUDA_MAX_ENTRIES <= MM_MAX_CHECKED_WORDS - 64, "room beside libc's");

/* UCX reports before the free, and gives a size of 1 where it could not learn it. */
static void on_ucx_free(int type, struct mm_ucm_event *event, void *arg)
{
	mm_cuda_release((uintptr_t)event->address, event->size > 1 ? event->size : 0);
}

static void install(struct mm_cuda_entry *entry)
{
	struct mm_patch *patch = &entry->patch;

	entry->why =
		patch->function.original ? NULL : mm_patch_find(patch, entry->address, entry->size);
	if (entry->why)
		return;
	entry->why = mm_patch_apply(patch, MM_AT_ENTRY, entry->form->handler);
	mm_patch_check_add(patch);
}

static void check_owner(struct mm_cuda_entry *entry)
{
	const struct mm_patch *patch = &entry->patch;

	if (!patch->function.original || mm_patch_owner(patch) != MM_OTHER)
		return;
	entry->why =
		mm_ucx_subscribe_cuda(patch, on_ucx_free) ? NULL : "someone else has patched it";
}

static void cover_entries(void)
{
	struct mm_cuda_driver *driver = &mm_cuda_driver;

	for (size_t i = 0; i < driver->count; i++)
		install(&driver->entries[i]);
	for (size_t i = 0; i < driver->count; i++)
		check_owner(&driver->entries[i]);
	mm_patch_done();
}

/* Names each symbol's owner. */
static void publish_symbols(void)
{
	const struct mm_cuda_driver *driver = &mm_cuda_driver;

	for (size_t form = 0; form < MM_CUDA_FORMS; form++) {
		for (size_t i = 0; i < driver->count; i++) {
			const struct mm_cuda_entry *entry = &driver->entries[i];

			if (entry->address != driver->exported[form])
				continue;
			mm_patch_publish(&entry->patch, mm_cuda_forms[form].symbol, !entry->why);
		}
	}
}

static const struct mm_cuda_entry *first_unseen(void)
{
	for (size_t i = 0; i < mm_cuda_driver.count; i++)
		if (mm_cuda_driver.entries[i].why)
			return &mm_cuda_driver.entries[i];
	return NULL;
}

static void give_up(const struct mm_cuda_entry *unseen)
{
	static bool warned;

	mm_stats_source(MM_BY_CUDA, MM_BROKEN, "%s(): %s", unseen->form->symbol, unseen->why);
	if (!warned)
		memmon_private_warn("%s() cannot be patched (%s), so device memory is not cached",
				    unseen->form->symbol, unseen->why);
	warned = true;
}

bool mm_cuda_patch(bool anew)
{
	static unsigned long patched_version;
	static bool covered;
	unsigned long version = mm_objects_version;
	bool known = mm_cuda_driver.found;
	const struct mm_cuda_entry *unseen;
	const char *why;

	if (!anew && version == patched_version && !mm_cuda_driver.pending)
		return covered;
	patched_version = version;
	why = mm_cuda_driver_find();
	/* Owners are checked again only after the flush that a changed patch brings. */
	if (!known || anew)
		cover_entries();
	publish_symbols();
	unseen = first_unseen();
	covered = !why && !unseen;
	if (why)
		mm_stats_source(MM_BY_CUDA, why == mm_cuda_not_loaded ? MM_NOT_NEEDED : MM_BROKEN,
				"%s", why);
	else if (unseen)
		give_up(unseen);
	else
		mm_stats_source(MM_BY_CUDA, MM_RUNNING, "%s", "");
	return covered;
}
