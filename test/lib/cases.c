// SPDX-License-Identifier: BSD-2-Clause
#include "cases.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memory.h"
#include "process.h"

#define MAX_VARIANTS 1024

const struct variant both_kinds[] = { { "auto" }, { "auto", .bypassing = true } };

static struct variant variants[MAX_VARIANTS];
static size_t added, returned;

void variant_add(const struct variant *base, size_t row, const char *label)
{
	const char *wanted = getenv("MEMMON_VARIANT");
	struct variant next = base ? *base : (struct variant){ "" };
	char name[sizeof(next.name)];

	snprintf(name, sizeof(name), "%s%s%s%s%s", next.sources, next.bypassing ? "+bypassing" : "",
		 next.no_query ? "+no-query" : "", base && label ? "/" : "", label ?: "");
	if (wanted && fnmatch(wanted, name, 0))
		return;
	if (added == MAX_VARIANTS)
		abort();
	memcpy(next.name, name, sizeof(name));
	next.row = row;
	variants[added++] = next;
}

struct criterion_test_params variants_added(void)
{
	size_t first = returned;

	returned = added;
	return cr_make_param_array(struct variant, variants + first, added - first);
}

void variant_apply(const struct variant *variant)
{
	if (variant->sources[0])
		setenv("FI_MEMMON_SOURCES", variant->sources, 1);
	if (variant->bypassing && !strcmp(variant->sources, "auto"))
		need_userfaultfd();
	if (variant->bypassing)
		make_bypassing();
	if (variant->no_query)
		forbid_procmap_query();
}

/* A program that uses libfabric has memmon's functions only through the plugin. */
static const struct mm_stats *find_stats(void)
{
	const struct mm_stats *(*get)(void) = dlsym(RTLD_DEFAULT, "memmon_private_stats");
	char plugin[PATH_MAX];

	if (!get) {
		snprintf(plugin, sizeof(plugin), "%s/libmemmon-fi.so", getenv("FI_PROVIDER_PATH"));
		get = dlsym(dlopen(plugin, RTLD_LAZY | RTLD_NOLOAD), "memmon_private_stats");
	}
	if (!get)
		cr_fatal("memmon is not loaded");
	return get();
}

void variant_check_kind(const struct variant *variant)
{
	const struct mm_stats *stats = find_stats();
	/* A sanitizer's runtime makes inline calls. */
	const bool bypassing = variant->bypassing || SANITIZED;

	if (!WITH_HOOKS || strcmp(variant->sources, "auto") != 0)
		return;
	while (*(const volatile uint32_t *)&stats->process == MM_SCANNING)
		usleep(1000);
	cr_assert(eq(u32, stats->process, bypassing ? MM_BYPASSING : MM_PLAIN), "%s %s",
		  stats->bypasser, stats->bypass);
}

unsigned long cases_scale(const char *variable, unsigned long usual)
{
	const char *text = getenv(variable);

	return text && *text ? strtoul(text, NULL, 0) : usual;
}
