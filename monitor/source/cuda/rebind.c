// SPDX-License-Identifier: BSD-2-Clause
/* The fallback for a function that cannot be patched: its callers' GOT entries lead to memmon. */
#include <dlfcn.h>
#include <string.h>

#include "cuda.h"

/* No function that frees has more arguments than these. */
typedef int entry_point(long first, long second);

static int pass_on(size_t form, long first, long second)
{
	mm_cuda_forms[form].handler(&(struct mm_call){ .args = { first, second } });
	return ((entry_point *)mm_cuda_driver.exported[form])(first, second);
}

/* Each form needs its own function. It is compiled in, since policy may forbid writing a stub. */
#define EACH_FORM(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13)
#define DEFINE(form) \
	static int detour_##form(long first, long second) \
	{ \
		return pass_on(form, first, second); \
	}
#define LIST(form) detour_##form,

EACH_FORM(DEFINE)
static entry_point *const detours[] = { EACH_FORM(LIST) };
_Static_assert(MM_COUNT(detours) == MM_CUDA_FORMS, "a detour for each form");

static uint32_t wanted;
static int outcome;

/*
 * A GOT entry that points into a third library is an interposer's, and is left alone. One that
 * points into its own object is a lazy binding that has not been resolved yet.
 */
static bool leads_to_driver(const struct dl_phdr_info *object, uintptr_t value, size_t form)
{
	void *function = mm_cuda_driver.exported[form], *first;

	if (value == (uintptr_t)function)
		return true;
	if (!value || mm_range_empty(mm_segment(object, PT_LOAD, value)))
		return false;
	first = dlsym(RTLD_DEFAULT, mm_cuda_forms[form].symbol);
	return !first || first == function;
}

static void rebind_slot(const struct dl_phdr_info *object, _Atomic uintptr_t *slot,
			const char *name, void *unused)
{
	for (size_t form = 0; form < MM_CUDA_FORMS; form++) {
		int ret;

		if (!(wanted >> form & 1) || strcmp(name, mm_cuda_forms[form].symbol) != 0 ||
		    !leads_to_driver(object, *slot, form))
			continue;
		ret = mm_got_store(object, slot, (uintptr_t)detours[form]);
		outcome = ret ?: outcome + (outcome >= 0);
	}
}

static void rebind_object(void *handle, const char *path)
{
	struct dl_phdr_info object;
	struct link_map *map;

	if (dlinfo(handle, RTLD_DI_LINKMAP, &map) ||
	    !mm_segment_owner((uintptr_t)map->l_ld, &object))
		return;
	mm_got_each(&object, rebind_slot, NULL);
}

int mm_cuda_rebind(uint32_t forms)
{
	wanted = forms;
	outcome = 0;
	return mm_cuda_each_object("", rebind_object) ?: outcome;
}
