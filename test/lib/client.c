// SPDX-License-Identifier: BSD-2-Clause
#include "client.h"

#include <stdlib.h>
#include <string.h>

struct memmon *client;

void client_open(const char *sources)
{
	bool wanted[MM_SOURCES] = { [MM_BY_MEMHOOKS] = strstr(sources, "memhooks"),
				    [MM_BY_USERFAULTFD] = strstr(sources, "userfaultfd") };

	if (wanted[MM_BY_MEMHOOKS])
		need_hooks();
	if (wanted[MM_BY_USERFAULTFD])
		need_userfaultfd();
	setenv("FI_MEMMON_SOURCES", sources, 1);
	cr_assert(zero(int, memmon_open(NULL, &client)));
	for (size_t i = 0; i < MM_SOURCES; i++)
		if (wanted[i] && memmon_private_stats()->sources[i].status != MM_RUNNING)
			cr_fatal("a source is off: %s", memmon_private_stats()->sources[i].note);
}

void client_open_as(const struct variant *variant)
{
	variant_apply(variant);
	client_open(variant->sources);
}

struct memmon_watch *client_watch(const void *addr, size_t len)
{
	struct memmon_watch *watch = NULL;
	int ret = memmon_watch(client, addr, len, &watch);

	if (ret)
		cr_fatal("memmon_watch: %s (%s)", strerror(-ret),
			 memmon_private_stats()->sources[MM_BY_MEMHOOKS].note);
	if (!memmon_valid(watch)) {
		const _Atomic uint64_t *by = memmon_private_stats()->invalidated;

		cr_fatal("a new watch is stale; so far by userfaultfd %zu, files %zu, flushes %zu",
			 (size_t)by[MM_BY_USERFAULTFD], (size_t)by[MM_BY_FILES],
			 (size_t)by[MM_BY_FLUSH]);
	}
	return watch;
}

int client_refusal(const void *addr, size_t len)
{
	struct memmon_watch *watch;
	int ret = memmon_watch(client, addr, len, &watch);

	if (!ret)
		cr_assert(zero(int, memmon_unwatch(watch)));
	return -ret;
}

static void check_release(void (*release)(void *, size_t), void *p, size_t len)
{
	struct memmon_watch *watch = client_watch(p, len);

	release(p, len);
	cr_assert(not(memmon_valid(watch)));
	cr_assert(zero(int, memmon_unwatch(watch)));
}

void client_check_monitor(void)
{
	check_release(replace, fresh(LEN), LEN);
}

void client_check_inline(void *p, size_t len)
{
	check_release(discard_inline, p, len);
}

void client_check_kernel(void)
{
	client_check_inline(fresh(LEN), LEN);
}
