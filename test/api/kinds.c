// SPDX-License-Identifier: BSD-2-Clause
/* Which memory is accepted, with the kernel's quick query and without it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

static const struct variant setups[] = {
	{ "memhooks,userfaultfd" },
	{ "memhooks,userfaultfd", .no_query = true },
	{ "userfaultfd" },
	{ "userfaultfd", .no_query = true },
	{ "memhooks" },
	{ "memhooks", .no_query = true },
};

/* With hooks alone, an inline call is a known limit. */
static const struct variant bypassing[] = {
	{ "memhooks,userfaultfd", .bypassing = true },
	{ "memhooks,userfaultfd", .bypassing = true, .no_query = true },
	{ "userfaultfd", .bypassing = true },
	{ "userfaultfd", .bypassing = true, .no_query = true },
};

/* The first watch fills the VMA cache, whose mappings the cases then change. */
static void begin(const struct variant *variant)
{
	client_open_as(variant);
	client_check_monitor();
}

/* With this setting, a decline shows that a mapping was recognised as a file's. */
static void begin_without_files(const struct variant *variant)
{
	setenv("FI_MEMMON_FILES", "off", 1);
	begin(variant);
}

static int scratch_file(const char *name)
{
	int fd = memfd_create(name, 0);

	cr_assert(ge(int, fd, 0));
	cr_assert(zero(int, ftruncate(fd, (off_t)LEN)));
	return fd;
}

VARIANTS(kinds, files_are_recognised, setups)
ParameterizedTest(struct variant *variant, kinds, files_are_recognised)
{
	static const char *const names[] = { "plain", "dev/zero", "SYSV00000000", "two\nlines" };
	char long_name[200] = "", *p;

	begin_without_files(variant);
	for (size_t i = 0; i < MM_COUNT(names); i++) {
		p = mmap(NULL, LEN, RW, i % 2 ? MAP_SHARED : MAP_PRIVATE, scratch_file(names[i]),
			 0);
		p[0] = 1;
		cr_assert(eq(int, client_refusal(p, PAGE), ENOTSUP));
	}
	memset(long_name, 'x', sizeof(long_name) - 1);
	p = fresh(4 * LEN);
	cr_assert(zero(int, client_refusal(p, 4 * LEN)));
	cr_assert(eq(ptr,
		     mmap(p + LEN, LEN, RW, MAP_PRIVATE | MAP_FIXED, scratch_file(long_name), 0),
		     p + LEN));
	cr_assert(eq(int, client_refusal(p, 4 * LEN), ENOTSUP));
	cr_assert(zero(int, client_refusal(p + 2 * LEN, LEN)));
	p = mremap(p + LEN, LEN, LEN, MREMAP_MAYMOVE | MREMAP_FIXED, fresh(LEN));
	cr_assert(eq(int, client_refusal(p, LEN), ENOTSUP));
	replace(p, LEN);
	cr_assert(zero(int, client_refusal(p, LEN)));
}

VARIANTS(kinds, many_new_files_are_recognised, setups)
ParameterizedTest(struct variant *variant, kinds, many_new_files_are_recognised)
{
	int fd = scratch_file("many");
	char *first;

	begin_without_files(variant);
	first = mmap(NULL, PAGE, RW, MAP_PRIVATE, fd, 0);
	for (int i = 0; i < 200; i++)
		cr_assert(ne(ptr, mmap(NULL, PAGE, RW, MAP_PRIVATE, fd, 0), MAP_FAILED));
	cr_assert(eq(int, client_refusal(first, PAGE), ENOTSUP));
}

VARIANTS(kinds, file_mapped_past_the_hooks_is_recognised, bypassing)
ParameterizedTest(struct variant *variant, kinds, file_mapped_past_the_hooks_is_recognised)
{
	char *p = fresh(LEN);

	begin_without_files(variant);
	map_inline(p, LEN, MAP_PRIVATE | MAP_FIXED, scratch_file("inline"));
	p[0] = 1;
	cr_assert(eq(int, client_refusal(p, PAGE), ENOTSUP));
}

VARIANTS(kinds, files_can_be_opted_in, setups)
ParameterizedTest(struct variant *variant, kinds, files_can_be_opted_in)
{
	char *p = mmap(NULL, LEN, RW, MAP_SHARED, scratch_file("wanted"), 0);
	struct memmon_watch *watch;

	if (strstr(variant->sources, "userfaultfd"))
		need_userfaultfd_on_shared();
	setenv("FI_MEMMON_FILES", " ON ", 1);
	begin(variant);
	watch = client_watch(memset(p, 1, LEN), LEN);
	replace(p, LEN);
	cr_assert(not(memmon_valid(watch)));
}

VARIANTS(kinds, own_data_is_accepted, setups)
ParameterizedTest(struct variant *variant, kinds, own_data_is_accepted)
{
	static char data[1 << 22];

	begin(variant);
	cr_assert(zero(int, client_refusal(data + (1 << 21), PAGE)));
}
