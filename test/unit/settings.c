// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "base/base.h"
#include "cases.h"

/* The parser is tested without the rest of libmemmon. */
__attribute__((weak)) void memmon_private_warn(const char *format, ...)
{
}

#define HOOKS MM_SOURCE(MM_BY_MEMHOOKS)
#define UFFD MM_SOURCE(MM_BY_USERFAULTFD)
#define IMPORT MM_SOURCE(MM_BY_IMPORT)

static struct mm_settings got;

#define PARSE(...) (mm_settings_parse(&got, &(struct mm_words){ __VA_ARGS__ }), &got)

Test(settings, default_is_every_source)
{
	cr_assert(eq(uint, PARSE(NULL)->sources, MM_SELECTABLE_SOURCES));
	cr_assert(not(got.insisted || got.files || got.cuda || got.named || got.error[0]));
	cr_assert(eq(uint, PARSE(" , ", "", "\t", "")->sources, MM_SELECTABLE_SOURCES));
	cr_assert(not(got.insisted));
	cr_assert(eq(int, PARSE("Auto")->insisted, true));
}

Test(settings, case_spaces_and_line_ends_are_harmless)
{
	cr_assert(eq(uint, PARSE(" MemHooks ,,IMPORT\r\n")->sources, HOOKS | IMPORT));
	cr_assert(eq(uint, PARSE("uffd import")->sources, UFFD | IMPORT));
	cr_assert(eq(uint, PARSE(.files = "Yes ")->files, MM_FILES_ALL));
	cr_assert(eq(uint, PARSE(.files = "0")->files, MM_FILES_NONE));
	cr_assert(eq(int, PARSE(.cuda = "PATCH")->cuda, true));
}

Test(settings, the_monitor_of_libfabric_is_obeyed)
{
	cr_assert(eq(uint, PARSE(.monitor = "memhooks")->sources, HOOKS | IMPORT));
	cr_assert(eq(uint, PARSE(.monitor = "import")->sources, MM_SELECTABLE_SOURCES));
	cr_assert(eq(uint, PARSE(.monitor = "kdreg2")->sources, MM_SELECTABLE_SOURCES));
	cr_assert(eq(uint, PARSE("memhooks", .monitor = "kdreg2")->stance, MM_IN_CHARGE));
	cr_assert(eq(uint, PARSE("memhooks", .monitor = "uffd")->sources, HOOKS));
	cr_assert(eq(uint, PARSE("memhooks", .monitor = "disabled")->stance, MM_CACHE_DISABLED));
}

Test(settings, a_report_goes_nowhere_to_stderr_or_to_a_file)
{
	cr_assert(eq(uint, PARSE(.report = " No\r")->report, MM_REPORT_OFF));
	cr_assert(eq(uint, PARSE(.report = "")->report, MM_REPORT_OFF));
	cr_assert(eq(uint, PARSE("off", .report = "STDERR")->report, MM_REPORT_STDERR));
	cr_assert(eq(uint, PARSE(.report = "on time.json")->report, MM_REPORT_FILE));
}

Test(settings, off_ignores_the_rest)
{
	cr_assert(eq(uint, PARSE("off", "junk", "junk", "junk")->stance, MM_OFF));
	cr_assert(not(got.sources || got.error[0]));
}

Test(settings, a_bad_word_is_named_and_allows_no_source)
{
	cr_assert(ne(ptr, strstr(PARSE("import,memhoks")->error, "\"memhoks\" is not a choice"),
		     NULL));
	cr_assert(strstr(got.error, "memhooks, userfaultfd and import") && !got.sources);
	cr_assert(strstr(PARSE(.files = "maybe")->error, "FI_MEMMON_FILES") && !got.sources);
	cr_assert(strstr(PARSE("off,import")->error, "contradicts") && got.stance == MM_IN_CHARGE);
	cr_assert(ne(ptr, strstr(PARSE("a\033[2Jb")->error, "\"a?[2Jb\""), NULL));
}
