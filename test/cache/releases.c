// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tries each release on a cached buffer under each choice of sources, and compares the result with
 * the table in fi_memmon(7). What the table calls missed must really be stale.
 */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "domain.h"
#include "process.h"

/* The table's columns, in its order. Its first holds for both kinds of process. */
static const char *const columns[] = { "auto", "memhooks", "userfaultfd" };

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .bypassing = true },
	{ "memhooks" },
	{ "userfaultfd" },
};

/* A row is the release's name and a word for each column, separated by tabs. */
static char *look_up(const char *release, const char *sources)
{
	static char words[MM_COUNT(columns)][16];
	FILE *manual = fopen(MANUAL, "r");
	char line[256], name[64];
	size_t column = 0;

	cr_assert(ne(ptr, manual, NULL));
	do {
		if (!fgets(line, sizeof(line), manual))
			cr_fatal("the manual has no row for %s", release);
	} while (sscanf(line, "%63[^\t]\t%15s\t%15s\t%15s", name, words[0], words[1], words[2]) !=
			 4 ||
		 strcmp(name, release) != 0);
	fclose(manual);
	while (column < MM_COUNT(columns) - 1 && strcmp(columns[column], sources) != 0)
		column++;
	return words[column];
}

/* Whether the buffer is ordinary private memory. */
static bool is_private(const struct mm_release *release)
{
	return fnmatch("@(*-shared|*-huge|*-remove*|posix_madvise|shmdt|remap_file_pages|file-*)",
		       release->name, FNM_EXTMATCH);
}

ParameterizedTestParameters(releases, table)
{
	/* No process with a sanitizer's runtime is plain, so the first would repeat the second. */
	for (size_t i = SANITIZED ? 1 : 0; i < MM_COUNT(setups); i++)
		for (size_t row = 0; mm_releases[row].name; row++)
			variant_add(&setups[i], row, mm_releases[row].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, releases, table)
{
	static struct mm_buffer buffer;
	static struct mm_loopback loopback;
	const struct mm_release *release = &mm_releases[variant->row];
	char *promised = look_up(release->name, variant->sources);
	const char *found;
	bool cached;

	if (strcmp(variant->sources, "userfaultfd") != 0)
		need_hooks();
	if (strcmp(variant->sources, "memhooks") != 0)
		need_userfaultfd();
	if (!strcmp(variant->sources, "userfaultfd") && !is_private(release))
		need_userfaultfd_on_shared();
	/* A sanitizer's allocator makes inline calls. */
	if (!strcmp(release->name, "free"))
		need_no_sanitizer();
	variant_apply(variant);
	/* Under "auto", the process is plain until the buffer's maker loads the inline call. */
	if (release->bypasses && strcmp(variant->sources, "auto") != 0)
		make_bypassing();
	domain_open(&loopback);
	domain_check_monitor(&loopback);
	variant_check_kind(variant);
	run_step(release->make, &buffer);
	cached = domain_caches(&loopback, buffer.addr, buffer.len, 200);
	run_step(release->replace, &buffer);
	if (!domain_is_current(&loopback, buffer.addr, buffer.len))
		found = "MISSED";
	else
		found = cached ? "seen" : "declined";
	cr_assert(eq(str, (char *)found, promised));
}
