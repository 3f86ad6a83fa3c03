// SPDX-License-Identifier: BSD-2-Clause
/* One owner per symbol, with the real UCX and Open MPI, in every order. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "client.h"
#include "patchers.h"

static const char *const names[] = { "munmap", "mmap", "mremap", "madvise", "shmat",
				     "shmdt",  "brk",  "sbrk",	 "syscall" };

struct image {
	unsigned char code[MM_COUNT(names)][512];
};

static struct image pristine;

static void take_image(struct image *image)
{
	for (size_t i = 0; i < MM_COUNT(names); i++) {
		const ElfW(Sym) *symbol = NULL;
		Dl_info info;

		CHECK(dladdr1(libc_code(names[i]), &info, (void **)&symbol, RTLD_DL_SYMENT));
		memset(image->code[i], 0, sizeof(*image->code));
		memcpy(image->code[i], libc_code(names[i]),
		       mm_min(symbol->st_size, sizeof(*image->code)));
	}
}

/* Whatever had been written to before memmon's turn is unchanged after it. */
static void check_respect(const struct image *before)
{
	struct image now;

	take_image(&now);
	for (size_t i = 0; i < MM_COUNT(names); i++)
		if (memcmp(before->code[i], pristine.code[i], sizeof(*now.code)) != 0 &&
		    memcmp(before->code[i], now.code[i], sizeof(*now.code)) != 0)
			cases_fail("memmon wrote in %s(), which had an owner", names[i]);
}

/* UCX's patch of mremap() drops the destination, so the ways that need one cannot be tried. */
static void check_ways(void)
{
	static const char tried[] = " munmap mmap-fixed mremap-shrink madvise-dontneed brk sbrk "
				    "madvise-dontneed-locked shmdt shmat-remap syscall-munmap ";

	for (const struct mm_release *way = mm_releases; way->name; way++) {
		struct memmon_watch *watch;
		struct mm_buffer buffer;
		char word[64];

		snprintf(word, sizeof(word), " %s ", way->name);
		if (!strstr(tried, word) || way->make(&buffer))
			continue;
		watch = client_watch(buffer.addr, buffer.len);
		if (!way->replace(&buffer) && memmon_valid(watch))
			cases_fail("%s is missed", way->name);
	}
}

static struct scenario {
	const char *steps, *sources;
} scenarios[64];

/* m: memmon starts. u, U: UCX loads near or far. o, x: Open MPI patches, and restores. */
static void play(const void *arg)
{
	const struct scenario *scenario = arg;

	take_image(&pristine);
	for (const char *step = scenario->steps; *step; step++) {
		char *p = fresh(LEN);
		struct memmon_watch *older = client ? client_watch(p, LEN) : NULL;
		struct image before;

		if (*step == 'u' || *step == 'U')
			load_ucx(*step == 'U');
		else if (*step != 'm')
			(*step == 'o' ? load_opal : unload_opal)();
		take_image(&before);
		if (*step == 'm')
			client_open(scenario->sources);
		replace(p, LEN);
		CHECK(!memmon_valid(older));
		if (client)
			check_ways();
		check_respect(&before);
		check_patchers_events();
	}
}

__attribute__((constructor)) static void add_scenarios(void)
{
	static const char *const orders[] = { "muo", "mou", "umo",  "uom",  "omu",
					      "oum", "mUo", "Umo",  "omU",  "oUm",
					      "mox", "omx", "umox", "uomx", "omxu" };
	struct scenario *next = scenarios;

	for (size_t i = 0; i < 2 * MM_COUNT(orders); i++, next++) {
		*next = (struct scenario){ orders[i / 2],
					   i % 2 ? "memhooks,userfaultfd" : "memhooks" };
		cases_add(play, next, "order/%s/%s", next->steps, next->sources);
	}
}

CASE(without_memhooks_libc_is_untouched)
{
	struct image now;

	take_image(&pristine);
	client_open("userfaultfd,import");
	client_check_monitor();
	take_image(&now);
	CHECK(!memcmp(&now, &pristine, sizeof(now)));
}

CASE(policy_against_writable_code)
{
	struct image now;

	need_userfaultfd();
	take_image(&pristine);
	forbid_writable_code();
	client_open("auto");
	client_check_monitor();
	take_image(&now);
	CHECK(!memcmp(&now, &pristine, sizeof(now)));
}
