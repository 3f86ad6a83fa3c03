// SPDX-License-Identifier: BSD-2-Clause
#include "patch.h"

#define MAX_WAITS 100

alignas(64) struct mm_patch_check mm_patch_check;

static __attribute__((no_sanitize_thread)) void add(uintptr_t address)
{
	const mm_code_word *code = (const mm_code_word *)address;
	size_t count = mm_patch_check.count, i = 0;

	while (i < count && mm_patch_check.words[i].code != code)
		i++;
	if (i == MM_MAX_CHECKED_WORDS)
		return;
	mm_patch_check.words[i].expected = *code;
	if (i == count) {
		mm_patch_check.words[i].code = code;
		mm_patch_check.count = count + 1;
	}
}

void mm_patch_check_add(const struct mm_patch *patch)
{
	add(patch->function.address);
	for (size_t i = 0; patch->patched && i < patch->plan.count; i++)
		if (patch->plan.sites[i].start >= sizeof(mm_code_word))
			add(patch->function.address + patch->plan.sites[i].start);
}

__attribute__((no_sanitize_thread)) void mm_patch_check_accept(void)
{
	for (int waits = 0; waits < MAX_WAITS && mm_patches_changed(); waits++) {
		for (size_t i = 0; i < mm_patch_check.count; i++)
			mm_patch_check.words[i].expected = *mm_patch_check.words[i].code;
		mm_sleep(MM_MILLISECOND);
	}
}
