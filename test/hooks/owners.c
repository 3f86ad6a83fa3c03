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

static struct image original;

static void take_image(struct image *image)
{
	for (size_t i = 0; i < MM_COUNT(names); i++) {
		const ElfW(Sym) *symbol = NULL;
		Dl_info info;

		cr_assert(dladdr1(libc_code(names[i]), &info, (void **)&symbol, RTLD_DL_SYMENT));
		memset(image->code[i], 0, sizeof(*image->code));
		memcpy(image->code[i], libc_code(names[i]),
		       mm_min(symbol->st_size, sizeof(*image->code)));
	}
}

/* Asserts that memmon changed no function that another library had patched. */
static void check_untouched(const struct image *before)
{
	struct image now;

	take_image(&now);
	for (size_t i = 0; i < MM_COUNT(names); i++)
		if (memcmp(before->code[i], original.code[i], sizeof(*now.code)) != 0 &&
		    memcmp(before->code[i], now.code[i], sizeof(*now.code)) != 0)
			cr_fatal("memmon wrote in %s(), which had an owner", names[i]);
}

/* UCX's patch of mremap() drops the destination, so the releases that need one cannot be tried. */
static void check_releases(void)
{
	static const char tried[] = " munmap mmap-fixed mremap-shrink madvise-dontneed brk sbrk "
				    "madvise-dontneed-locked shmdt shmat-remap syscall-munmap ";

	for (const struct mm_release *release = mm_releases; release->name; release++) {
		struct memmon_watch *watch;
		struct mm_buffer buffer;
		char word[64];

		snprintf(word, sizeof(word), " %s ", release->name);
		/* A sanitizer's runtime is bypassing, which leaves segments uncached. */
		if (!strstr(tried, word) || (SANITIZED && !strcmp(release->name, "shmdt")) ||
		    release->make(&buffer))
			continue;
		watch = client_watch(buffer.addr, buffer.len);
		if (!release->replace(&buffer) && memmon_valid(watch))
			cr_fatal("%s is missed", release->name);
	}
}

/* m: memmon starts. u, U: UCX loads near or far. o, x: Open MPI patches, and restores. */
static const char *const orders[] = { "muo", "mou", "umo", "uom", "omu",  "oum",  "mUo", "Umo",
				      "omU", "oUm", "mox", "omx", "umox", "uomx", "omxu" };

ParameterizedTestParameters(owners, order)
{
	for (size_t i = 0; i < MM_COUNT(orders); i++) {
		variant_add(&(struct variant){ "memhooks" }, i, orders[i]);
		variant_add(&(struct variant){ "memhooks,userfaultfd" }, i, orders[i]);
	}
	return variants_added();
}

ParameterizedTest(struct variant *variant, owners, order)
{
	/* For System V segments. */
	setenv("FI_MEMMON_FILES", "on", 1);
	take_image(&original);
	for (const char *step = orders[variant->row]; *step; step++) {
		char *p = fresh(LEN);
		struct memmon_watch *older = client ? client_watch(p, LEN) : NULL;
		struct image before;

		if (*step == 'u' || *step == 'U')
			load_ucx(*step == 'U');
		else if (*step != 'm')
			(*step == 'o' ? load_opal : unload_opal)();
		take_image(&before);
		if (*step == 'm')
			client_open_as(variant);
		replace(p, LEN);
		cr_assert(not(memmon_valid(older)));
		if (client)
			check_releases();
		check_untouched(&before);
		check_patchers_events();
	}
}

Test(owners, without_memhooks_libc_is_untouched)
{
	struct image now;

	take_image(&original);
	client_open("userfaultfd,import");
	client_check_monitor();
	take_image(&now);
	cr_assert(zero(int, memcmp(&now, &original, sizeof(now))));
}

Test(owners, policy_against_writable_code)
{
	struct image now;

	need_userfaultfd();
	take_image(&original);
	forbid_writable_code();
	client_open("auto");
	client_check_monitor();
	take_image(&now);
	cr_assert(zero(int, memcmp(&now, &original, sizeof(now))));
}
