// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>

#include "cases.h"
#include "vma/vma.h"

static unsigned int kind_of(const char *rest)
{
	struct mm_mapping mapping;
	char line[200];

	snprintf(line, sizeof(line), "7f00-8f00 rw-p 00000000 %s", rest);
	cr_assert(mm_vma_parse(line, &mapping), "%s", line);
	return mapping.kind;
}

Test(maps, reads_the_fields)
{
	struct mm_mapping mapping;

	cr_assert(mm_vma_parse("1000-3000 r-xp 0000a000 103:02 77    /a b (deleted)", &mapping));
	cr_assert(mapping.range.start == 0x1000 && mapping.range.end == 0x3000);
	cr_assert(mapping.offset == 0xa000 && mapping.inode == 77 && mapping.device_major == 0x103);
	cr_assert(eq(uint, mapping.kind, MM_FILE | MM_EXECUTABLE));
}

Test(maps, knows_anonymous_memory)
{
	cr_assert(eq(uint, kind_of("00:00 0"), MM_PRIVATE));
	cr_assert(eq(uint, kind_of("00:00 0 "), MM_PRIVATE));
	cr_assert(eq(uint, kind_of("00:00 0    [anon:a /name]"), MM_PRIVATE));
	cr_assert(eq(uint, kind_of("00:01 5    /dev/zero (deleted)"), MM_SHARED));
	cr_assert(eq(uint, kind_of("00:0f 9    /anon_hugepage (deleted)"), MM_HUGE));
	cr_assert(eq(uint, kind_of("00:01 0    /SYSV0000abcd (deleted)"), MM_SEGMENT));
}

Test(maps, takes_all_else_for_a_file)
{
	cr_assert(eq(uint, kind_of("00:01 5    [anon_shmem:x]"), MM_FILE));
	cr_assert(eq(uint, kind_of("00:01 5    /memfd:dev/zero (deleted)"), MM_FILE));
	cr_assert(eq(uint, kind_of("08:01 5    /dev/zero (deleted)"), MM_FILE));
	cr_assert(eq(uint, kind_of("00:1a 5    /dev/shm/SYSV00000000 (deleted)"), MM_FILE));
	cr_assert(eq(uint, kind_of("00:0e 5    anon_inode:[io_uring]"), MM_FILE));
}

Test(maps, rejects_what_is_no_line)
{
	static const char *const lines[] = { "",
					     "1000",
					     "2000-1000 rw-p 0 00:00 0",
					     "1-2 rw",
					     "1-2 rw-p 0 00:00 ",
					     "1-fffffffffffffffff rw-p 0 0:0 0" };
	struct mm_mapping mapping;

	for (size_t i = 0; i < MM_COUNT(lines); i++)
		cr_assert(not(mm_vma_parse(lines[i], &mapping)), "%s", lines[i]);
}
