// SPDX-License-Identifier: BSD-2-Clause
/*
 * Hooks each of the driver's functions that free, in the first way that is possible: by a patch at
 * its entry, by UCX's events if UCX has patched it, or through its callers' GOT entries.
 */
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

	entry->why = patch->function.original ? NULL : mm_patch_find(patch, entry->address, 0);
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
}

/* Names each symbol's owner. Returns a bit for each form whose symbol is not covered. */
static uint32_t publish_symbols(void)
{
	const struct mm_cuda_driver *driver = &mm_cuda_driver;
	uint32_t missed = 0;

	for (size_t form = 0; form < MM_CUDA_FORMS; form++) {
		for (size_t i = 0; i < driver->count; i++) {
			const struct mm_cuda_entry *entry = &driver->entries[i];

			if (entry->address != driver->exported[form])
				continue;
			mm_patch_publish(&entry->patch, mm_cuda_forms[form].symbol, !entry->why);
			missed |= entry->why ? 1U << form : 0;
		}
	}
	return missed;
}

static const struct mm_cuda_entry *first_unseen(void)
{
	for (size_t i = 0; i < mm_cuda_driver.count; i++)
		if (mm_cuda_driver.entries[i].why)
			return &mm_cuda_driver.entries[i];
	return NULL;
}

static bool fall_back(const struct mm_cuda_entry *unseen, uint32_t missed, enum mm_cuda_mode mode)
{
	int rebound = mode == MM_CUDA_ON ? mm_cuda_rebind(missed) : -1;
	static bool warned;

	/* An object whose GOT entry has only now been rebound may already have freed memory. */
	if (rebound > 0)
		mm_table_flush(MM_BY_FLUSH, "a library has called CUDA unseen");
	mm_stats_source(MM_BY_CUDA, rebound >= 0 ? MM_RUNNING : MM_BROKEN, "%s%s(): %s",
			rebound >= 0 ? "less coverage, only through the GOT: " : "",
			unseen->form->symbol, unseen->why);
	if (!warned)
		memmon_private_warn("%s() cannot be patched (%s), so %s", unseen->form->symbol,
				    unseen->why,
				    rebound >= 0 ? "only its calls through the GOT are seen"
						 : "device memory is not cached");
	warned = true;
	return rebound >= 0;
}

bool mm_cuda_patch(enum mm_cuda_mode mode, bool patches_changed)
{
	bool known = mm_cuda_driver.handle;
	const char *why = mm_cuda_driver_find();
	const struct mm_cuda_entry *unseen;
	uint32_t missed;

	/* Owners are checked again only after the flush that a changed patch brings. */
	if (patches_changed || !known)
		cover_entries();
	missed = publish_symbols();
	unseen = first_unseen();
	if (unseen && !why)
		return fall_back(unseen, missed, mode);
	if (!why)
		mm_stats_source(MM_BY_CUDA, MM_RUNNING, "%s", "");
	else
		mm_stats_source(MM_BY_CUDA, mm_cuda_driver.handle ? MM_BROKEN : MM_NOT_NEEDED, "%s",
				why);
	return !why;
}
