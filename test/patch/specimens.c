// SPDX-License-Identifier: BSD-2-Clause
#include "specimens.h"

#include <dlfcn.h>
#include <string.h>

#include "memory.h"

_Thread_local struct sighting sighting;

__attribute__((constructor)) static void learn_page_size(void)
{
	mm_page_size = PAGE;
}

void assert_success(const char *why)
{
	if (why)
		cr_fatal("refused: %s", why);
}

void assert_refusal(const char *why, const char *words)
{
	if (!why || !strstr(why, words))
		cr_fatal("expected a refusal with \"%s\", but got: %s", words, why ?: "success");
}

const struct specimen *specimen_named(const char *name)
{
	for (const struct specimen *specimen = specimens; specimen->name; specimen++)
		if (!strcmp(specimen->name, name))
			return specimen;
	cr_fatal("there is no specimen %s", name);
	return NULL;
}

bool specimen_handler(struct mm_call *call)
{
	sighting.count++;
	sighting.call = *call;
	specimen_scramble();
	if (sighting.answer)
		call->number = sighting.answer;
	return sighting.answer;
}

/* A patch is never freed, and a leak checker should know that. */
static void keep(const struct mm_patch *patch)
{
	static volatile struct mm_patch kept[256];
	static size_t count;

	cr_assert(lt(sz, count, MM_COUNT(kept)));
	kept[count++] = *patch;
}

const char *specimen_find(const struct specimen *specimen, struct mm_patch *patch)
{
	const ElfW(Sym) * symbol;
	Dl_info info;

	cr_assert(dladdr1(specimen->function, &info, (void **)&symbol, RTLD_DL_SYMENT));
	return mm_patch_find(patch, specimen->function, symbol ? symbol->st_size : 0);
}

const char *specimen_patch(const struct specimen *specimen, struct mm_patch *patch)
{
	static uint8_t before[1024];
	const char *why;

	assert_success(specimen_find(specimen, patch));
	cr_assert(le(sz, patch->function.size, sizeof(before)));
	memcpy(before, specimen->function, patch->function.size);
	why = mm_patch_apply(patch, (enum mm_point)specimen->point, specimen_handler);
	keep(patch);
	cr_assert(eq(int, !why, !!memcmp(before, specimen->function, patch->function.size)));
	return why;
}
