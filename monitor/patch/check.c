// SPDX-License-Identifier: BSD-2-Clause
#include "check.h"

#define MAX_WAITS 100

static void post(struct mm_sentry *sentry, uintptr_t address)
{
	size_t count = sentry->count;

	for (size_t i = 0; i < count; i++)
		if ((uintptr_t)sentry->posts[i].code == address)
			return;
	if (count == MM_MAX_POSTS)
		return;
	sentry->posts[count].code = (const mm_code_word *)address;
	sentry->posts[count].expected = *sentry->posts[count].code;
	sentry->count = count + 1;
}

void mm_sentry_post(struct mm_sentry *sentry, const struct mm_patch *patch)
{
	post(sentry, patch->function.address);
	for (size_t i = 0; patch->patched && i < patch->plan.count; i++)
		if (patch->plan.sites[i].start >= sizeof(mm_code_word))
			post(sentry, patch->function.address + patch->plan.sites[i].start);
}

__attribute__((no_sanitize_thread)) void mm_sentry_accept(struct mm_sentry *sentry)
{
	for (size_t i = 0; i < sentry->count; i++)
		sentry->posts[i].expected = *sentry->posts[i].code;
}

void mm_sentry_await_calm(struct mm_sentry *sentry)
{
	for (int waits = 0; waits < MAX_WAITS && mm_sentry_alarmed(sentry); waits++) {
		mm_sentry_accept(sentry);
		mm_sleep(MM_MILLISECOND);
	}
}
