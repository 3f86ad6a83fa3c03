// SPDX-License-Identifier: BSD-2-Clause
/*
 * One owner per symbol, as in libc. A function that nobody has written to is patched at its entry,
 * UCX's patches are adopted, and for any other the callers' GOT entries are the last resort.
 */
#include "driver.h"
#include "objects.h"
#include "rebind.h"
#include "source/source.h"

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

static void assess(struct mm_cuda_entry *entry)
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
		assess(&driver->entries[i]);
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

static const struct mm_cuda_entry *first_blind(void)
{
	for (size_t i = 0; i < mm_cuda_driver.count; i++)
		if (mm_cuda_driver.entries[i].why)
			return &mm_cuda_driver.entries[i];
	return NULL;
}

static bool fall_back(const struct mm_cuda_entry *blind, uint32_t missed, enum mm_cuda_mode mode)
{
	int rebound = mode == MM_CUDA_ON ? mm_cuda_rebind(missed) : -1;
	static bool warned;

	/* Whoever had such an entry has been freeing unseen. */
	if (rebound > 0)
		mm_table_flush(MM_BY_FLUSH, "a library has called CUDA unseen");
	mm_stats_source(MM_BY_CUDA, rebound >= 0 ? MM_RUNNING : MM_BROKEN, "%s%s(): %s",
			rebound >= 0 ? "less coverage, only through the GOT: " : "",
			blind->form->symbol, blind->why);
	if (!warned)
		memmon_private_warn("%s() cannot be patched (%s), so %s", blind->form->symbol,
				    blind->why,
				    rebound >= 0 ? "only its calls through the GOT are seen"
						 : "CUDA's frees may be missed");
	warned = true;
	return rebound >= 0;
}

static bool survey(enum mm_cuda_mode mode, bool changed)
{
	bool known = mm_cuda_driver.handle;
	const char *why = mm_cuda_driver_find();
	const struct mm_cuda_entry *blind;
	uint32_t missed;

	/* Not otherwise: this accepts the code as it is, and no watches were dropped for that. */
	if (changed || !known)
		cover_entries();
	missed = publish_symbols();
	blind = first_blind();
	if (blind && !why)
		return fall_back(blind, missed, mode);
	mm_stats_source(MM_BY_CUDA, !why ? MM_RUNNING : MM_BROKEN, "%s", why ? why : "");
	return !why;
}

static bool is_covered(enum mm_cuda_mode mode, bool changed)
{
	static unsigned long long surveyed;
	static bool covered;
	unsigned long long generation;
	bool was_covered = covered;

	generation = mm_objects_generation();
	if (generation == surveyed && !changed)
		return covered;
	surveyed = generation;
	covered = survey(mode, changed);
	/* Watches of the driver's memory were accepted on a promise that no longer holds. */
	if (was_covered && !covered)
		mm_table_flush(MM_BY_FLUSH, "CUDA's frees are no longer seen");
	return covered;
}

static void update(struct mm_coverage *coverage, bool first)
{
	enum mm_cuda_mode mode = mm_settings()->cuda;

	if (mode == MM_CUDA_OFF && coverage->cuda_asked)
		mode = MM_CUDA_ON;
	if (mode != MM_CUDA_OFF && mm_settings()->sources)
		coverage->cuda = is_covered(mode, coverage->patches_changed);
	else if (first)
		mm_stats_source(MM_BY_CUDA, MM_NOT_CHOSEN, "not chosen");
}

static enum mm_reason admit(struct mm_request *request)
{
	if (request->coverage.cuda)
		request->uncovered &= ~(unsigned int)MM_NVIDIA;
	return MM_ACCEPTED;
}

const struct mm_source mm_cuda_source = { .update = update, .admit = admit };
