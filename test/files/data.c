// SPDX-License-Identifier: BSD-2-Clause
/* The data of the program and of its libraries: static arrays, and Fortran's COMMON blocks. */
#include <dlfcn.h>
#include <stdlib.h>

#include "scratch.h"

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .no_query = true },
	{ "auto", .bypassing = true },
	{ "auto", .bypassing = true, .no_query = true },
	{ "memhooks" },
};

static char initialised[1 << 21] = { 1 };
extern char edata[];
/* Makes .bss reach well beyond the page that it shares with .data. */
char zeroed[1 << 21];

static void *library;

/*
 * The setting must not matter for this memory, and with it no file source can be what accepts it.
 */
static void begin(const struct variant *variant)
{
	need_hooks();
	setenv("FI_MEMMON_FILES", "off", 1);
	client_open_as(variant);
	client_check_monitor();
}

static char *symbol(const char *name)
{
	char *p;

	if (!library)
		library = dlopen(LIBRARY, RTLD_NOW);
	cr_assert(ne(ptr, library, NULL));
	p = dlsym(library, name);
	cr_assert(ne(ptr, p, NULL));
	return p;
}

static char *page_after(char *p)
{
	return p + PAGE - (uintptr_t)p % PAGE;
}

static void check_discard(char *p, char *page, bool past_libc)
{
	struct memmon_watch *watch = client_watch(p, LEN);

	if (past_libc)
		discard_inline(page, PAGE);
	else
		cr_assert(zero(int, madvise(page, PAGE, MADV_DONTNEED)));
	cr_assert(not(memmon_valid(watch)));
	cr_assert(zero(int, memmon_unwatch(watch)));
}

VARIANTS(data, discard_is_seen, setups)
ParameterizedTest(struct variant *variant, data, discard_is_seen)
{
	begin(variant);
	for (size_t i = 0; i < 32; i++) {
		char *own = initialised + i * 3 * PAGE % (sizeof(initialised) - LEN);
		char *other = symbol("initialised") + (own - initialised);

		check_discard(own, page_after(own + PAGE), false);
		check_discard(other, page_after(other + PAGE), false);
	}
	cr_assert(zero(int, memmon_close(client)));
}

VARIANTS(data, array_across_data_and_bss, setups)
ParameterizedTest(struct variant *variant, data, array_across_data_and_bss)
{
	char *common;

	begin(variant);
	cr_assert(zero(int, client_refusal((char *)((uintptr_t)edata - 1), LEN)));
	common = symbol("zeroed");
	cr_assert(ne(sz, (uintptr_t)common % PAGE, 0));
	check_discard(common, page_after(common) - PAGE, false);
	check_discard(common, page_after(common), false);
	if (variant->bypassing) {
		need_userfaultfd();
		check_discard(common, page_after(common), true);
	}
}

VARIANTS(data, reload_at_the_same_address, setups)
ParameterizedTest(struct variant *variant, data, reload_at_the_same_address)
{
	int same_address = 0;

	begin(variant);
	for (int round = 0; round < 4; round++) {
		char *data = symbol("initialised"), *bss = symbol("zeroed");
		struct memmon_watch *watches[] = { client_watch(data, LEN), client_watch(bss, LEN),
						   client_watch(bss + LEN, PAGE) };

		cr_assert(zero(int, dlclose(library)));
		library = NULL;
		same_address += symbol("initialised") == data;
		for (size_t i = 0; i < MM_COUNT(watches); i++)
			cr_assert(not(memmon_valid(watches[i])));
	}
	/* A sanitizer's runtime maps memory of its own in between. */
	cr_assert(same_address > 0 || SANITIZED);
}

/* Without hooks on the loader, a library's data is cached only if userfaultfd can register it. */
Test(data, dlclose_is_seen_without_hooks)
{
	struct memmon_watch *watch;

	client_open("userfaultfd");
	if (memmon_watch(client, symbol("initialised"), LEN, &watch))
		watch = client_watch(symbol("zeroed") + LEN, LEN);
	cr_assert(zero(int, dlclose(library)));
	cr_assert(not(memmon_valid(watch)));
}

VARIANTS(data, another_file_over_it_is_a_file, setups)
ParameterizedTest(struct variant *variant, data, another_file_over_it_is_a_file)
{
	struct scratch file = scratch_create(NULL);
	char *places[2];

	begin(variant);
	places[0] = page_after(initialised);
	places[1] = page_after(symbol("initialised"));
	for (size_t i = 0; i < MM_COUNT(places); i++) {
		char *p = places[i];
		struct memmon_watch *watch = client_watch(p, LEN);

		cr_assert(eq(ptr, mmap(p, LEN, RW, MAP_PRIVATE | MAP_FIXED, file.fd, 0), p));
		cr_assert(not(memmon_valid(watch)));
		cr_assert(eq(u32, decline_reason(p, LEN), MM_FILE_BACKED));
		cr_assert(eq(u32, decline_reason(p + LEN - 1, LEN), MM_FILE_BACKED));
		cr_assert(eq(u32, decline_reason(p + LEN, LEN), MM_ACCEPTED));
	}
}

/* The new mapping has the bounds of the old, so the VMA cache seems to be right about it. */
VARIANTS(data, another_file_mapped_past_libc, setups)
ParameterizedTest(struct variant *variant, data, another_file_mapped_past_libc)
{
	struct scratch file = scratch_create(NULL);
	struct mm_range whole;

	/* A sanitizer keeps its records of the library's globals in that data. */
	need_no_sanitizer();
	begin(variant);
	make_bypassing();
	whole.start = (uintptr_t)page_after(symbol("initialised")) - PAGE;
	whole.end = (uintptr_t)page_after(symbol("zeroed"));
	cr_assert(zero(int, client_refusal((char *)whole.start, LEN)));
	cr_assert(zero(int, ftruncate(file.fd, (off_t)mm_range_len(whole))));
	map_inline((char *)whole.start, mm_range_len(whole), MAP_PRIVATE | MAP_FIXED, file.fd);
	cr_assert(eq(u32, decline_reason((char *)whole.start, LEN), MM_FILE_BACKED));
	/* The library's destructors would read its data. */
	cr_assert(eq(ptr,
		     mmap((char *)whole.start, mm_range_len(whole), RW, PRIVATE | MAP_FIXED, -1, 0),
		     (char *)whole.start));
}
