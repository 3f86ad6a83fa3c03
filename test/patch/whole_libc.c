// SPDX-License-Identifier: BSD-2-Clause
/* Patches the entry of every function that the running libc exports, and then puts it to work. */
#include <dlfcn.h>
#include <link.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "memory.h"
#include "patchers.h"
#include "specimens.h"

static _Atomic unsigned long calls;

static bool count_call(struct mm_call *call)
{
	mm_write_once(&calls, mm_read_once(&calls) + 1);
	return false;
}

static int compare(const void *a, const void *b)
{
	return strcoll(*(char *const *)a, *(char *const *)b);
}

static void *work(void *result)
{
	char *words[] = { strdup("pear"), strdup("apple"), strdup("fig") }, date[64];
	FILE *text = fmemopen(result, 256, "w");
	time_t moment = 1000000000;
	regmatch_t match;
	regex_t pattern;
	struct tm parts;

	cr_assert(ne(ptr, text, NULL));
	cr_assert(zero(int, regcomp(&pattern, "p+l[a-z]", REG_EXTENDED)));
	qsort(words, MM_COUNT(words), sizeof(*words), compare);
	cr_assert(zero(int, regexec(&pattern, words[0], 1, &match, 0)));
	cr_assert(gt(sz, strftime(date, sizeof(date), "%A %F %T", gmtime_r(&moment, &parts)), 0));
	srand48(1);
	fprintf(text, "%s %d %s %.17g %Lg %ld %s", words[2], match.rm_eo, date,
		strtod("1e-7", NULL), strtold("2.5", NULL), lrand48(), strerror(1));
	regfree(&pattern);
	for (size_t i = 0; i < MM_COUNT(words); i++)
		free(words[i]);
	cr_assert(zero(int, fclose(text)));
	return NULL;
}

static const void *dynamic_entry(const struct link_map *library, long tag)
{
	const ElfW(Dyn) *entry = library->l_ld;

	while (entry->d_tag != tag)
		cr_assert(ne(long, entry++->d_tag, DT_NULL));
	return (const void *)entry->d_un.d_ptr;
}

Test(whole_libc, works_with_every_entry_patched)
{
	char before[256] = "", after[256] = "";
	size_t patched = 0, refused = 0;
	const ElfW(Sym) * symbol, *end;
	struct link_map *libc;
	pthread_t thread;
	Dl_info info;

#ifdef __SANITIZE_THREAD__
	cr_skip("ThreadSanitizer calls libc where a handler may not run");
#endif
	work(before);
	cr_assert(dladdr1(libc_code("munmap"), &info, (void **)&libc, RTLD_DL_LINKMAP));
	/* The linker puts the names right behind the symbols. */
	end = dynamic_entry(libc, DT_STRTAB);
	for (symbol = dynamic_entry(libc, DT_SYMTAB); symbol + 1 <= end; symbol++) {
		static struct mm_patch patches[8192];
		struct mm_patch *patch = &patches[patched + refused];

		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_size)
			continue;
		cr_assert(lt(sz, patched + refused, MM_COUNT(patches)));
		assert_success(mm_patch_find(patch, (void *)(libc->l_addr + symbol->st_value),
					     symbol->st_size));
		/* A second name of a function that is patched by now. */
		if (mm_patch_owner(patch) != MM_NOBODY) {
			free((void *)patch->function.original);
			continue;
		}
		if (mm_patch_apply(patch, MM_AT_ENTRY, count_call))
			refused++;
		else
			patched++;
	}
	calls = 0;
	cr_assert(zero(int, pthread_create(&thread, NULL, work, after)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
	cr_assert(gt(sz, strlen(before), 0));
	cr_assert(eq(str, after, before));
	cr_assert(gt(sz, patched, 500));
	cr_assert(gt(ulong, calls, 20));
}
