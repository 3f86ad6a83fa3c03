// SPDX-License-Identifier: BSD-2-Clause
#include "patch.h"

#define MAX_WAITS 100

alignas(64) struct mm_patch_check mm_patch_check;

/* Under the control lock: the words in use, as they were accepted. */
static uint64_t accepted[MM_MAX_CHECKED_WORDS];
static size_t used;

static __attribute__((no_sanitize_thread)) void accept_word(size_t i)
{
	uint64_t now = *mm_patch_check.words[i];

	mm_patch_check.sum += now - accepted[i];
	accepted[i] = now;
}

static void add(uintptr_t address)
{
	static const mm_code_word zero;
	const mm_code_word *code = (const mm_code_word *)address;
	size_t i = 0;

	while (i < used && mm_patch_check.words[i] != code)
		i++;
	if (i == MM_MAX_CHECKED_WORDS)
		return;
	if (i == mm_patch_check.count) {
		for (size_t spare = 0; spare < MM_WORDS_PER_STEP; spare++)
			mm_patch_check.words[i + spare] = &zero;
		mm_patch_check.count += MM_WORDS_PER_STEP;
	}
	mm_patch_check.words[i] = code;
	used += i == used;
	accept_word(i);
}

void mm_patch_check_add(const struct mm_patch *patch)
{
	add(patch->function.address);
	for (size_t i = 0; patch->patched && i < patch->plan.count; i++)
		if (patch->plan.sites[i].start >= sizeof(mm_code_word))
			add(patch->function.address + patch->plan.sites[i].start);
}

void mm_patch_check_accept(void)
{
	for (int waits = 0; waits < MAX_WAITS && mm_patches_changed(); waits++) {
		for (size_t i = 0; i < used; i++)
			accept_word(i);
		mm_sleep(MM_MILLISECOND);
	}
}
