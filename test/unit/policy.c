// SPDX-License-Identifier: BSD-2-Clause
/* The policy, as a table and by its rules over every input. */
#include "base/base.h"
#include "cases.h"

#define HOOKS MM_SOURCE(MM_BY_MEMHOOKS)
#define KERNEL MM_SOURCE(MM_BY_USERFAULTFD)
#define IMPORT MM_SOURCE(MM_BY_IMPORT)
#define CUDA MM_SOURCE(MM_BY_CUDA)
#define FILES MM_SOURCE(MM_BY_FILES)

#define AUTO .allowed = MM_SELECTABLE_SOURCES
#define HOOKED .hooks = true, .loader = true
#define PLAIN AUTO, HOOKED, .plain = true
#define OLD_KERNEL .userfaultfd = true
#define NEW_KERNEL .userfaultfd = true, .userfaultfd_shared = true
#define BYPASSING AUTO, HOOKED, NEW_KERNEL
#define RISKING .allowed = HOOKS | IMPORT, HOOKED

#define WATCHED(sources) MM_ACCEPTED, sources
#define PARTLY(sources) MM_ACCEPTED, sources, true
#define FORKED (MM_SHARED | MM_REACHABLE)
#define STATIC_DATA (MM_PROGRAM_DATA | MM_LIBRARY_DATA | MM_EXECUTABLE)
#define DISK (MM_FILE | MM_ON_DISK)

static const struct row {
	struct mm_coverage coverage;
	unsigned int kind;
	struct mm_decision decision;
} rows[] = {
	{ { PLAIN }, MM_PRIVATE, { WATCHED(HOOKS) } },
	{ { PLAIN, .importers = true }, MM_PRIVATE, { WATCHED(HOOKS | IMPORT) } },
	{ { PLAIN }, MM_LIBRARY_DATA | MM_PRIVATE, { WATCHED(HOOKS) } },
	{ { PLAIN }, MM_SHARED, { WATCHED(HOOKS) } },
	{ { PLAIN }, FORKED, { WATCHED(HOOKS | FILES) } },
	{ { PLAIN }, MM_HUGE | MM_REACHABLE, { MM_NO_HANDLE } },
	{ { PLAIN }, MM_SEGMENT, { MM_SYSTEM_V } },
	{ { PLAIN }, DISK, { WATCHED(HOOKS | FILES) } },
	{ { PLAIN }, DISK | MM_WRITTEN_BACK, { MM_WRITEBACK } },
	{ { PLAIN }, MM_FILE | MM_ON_OTHER, { MM_FILE_SYSTEM } },
	{ { PLAIN }, MM_FILE | MM_NOT_REGULAR, { MM_DEVICE } },
	{ { PLAIN }, MM_NVIDIA, { MM_GPU_MEMORY } },
	{ { PLAIN, .cuda = true }, MM_NVIDIA, { WATCHED(HOOKS | CUDA) } },
	{ { PLAIN, .cuda = true }, MM_NVIDIA | MM_MANAGED, { MM_MANAGED_MEMORY } },
	{ { PLAIN, .bad_setting = true }, MM_PRIVATE, { MM_BAD_SETTING } },

	/* FI_MEMMON_FILES. */
	{ { PLAIN, .files = MM_FILES_NONE }, MM_FILE, { MM_FILE_BACKED } },
	{ { PLAIN, .files = MM_FILES_NONE }, MM_PROGRAM_DATA, { WATCHED(HOOKS) } },
	{ { PLAIN, .files = MM_FILES_NONE }, FORKED, { WATCHED(HOOKS | FILES) } },
	{ { PLAIN, .files = MM_FILES_ALL }, MM_FILE | MM_ON_OTHER, { WATCHED(HOOKS | FILES) } },
	{ { PLAIN, .files = MM_FILES_ALL }, MM_SEGMENT, { WATCHED(HOOKS) } },
	{ { PLAIN, .files = MM_FILES_ALL }, DISK | MM_WRITTEN_BACK, { MM_WRITEBACK } },
	{ { BYPASSING, .files = MM_FILES_ALL }, MM_SEGMENT, { MM_KERNEL_REFUSED } },

	/* userfaultfd was named, and takes what it can. */
	{ { PLAIN, OLD_KERNEL }, MM_PRIVATE, { WATCHED(HOOKS | KERNEL) } },
	{ { PLAIN, OLD_KERNEL }, MM_SHARED, { WATCHED(HOOKS) } },

	{ { BYPASSING }, MM_PRIVATE, { WATCHED(HOOKS | KERNEL) } },
	{ { BYPASSING }, MM_FILE, { WATCHED(HOOKS | KERNEL | FILES) } },
	{ { BYPASSING }, DISK, { MM_KERNEL_REFUSED } },
	{ { BYPASSING }, MM_PROGRAM_DATA, { WATCHED(HOOKS) } },
	{ { BYPASSING }, MM_LIBRARY_DATA | MM_PRIVATE, { WATCHED(HOOKS | KERNEL) } },
	{ { BYPASSING }, MM_LIBRARY_DATA | MM_FILE, { MM_KERNEL_REFUSED } },
	{ { BYPASSING, .cuda = true }, MM_NVIDIA, { WATCHED(HOOKS | CUDA) } },
	{ { BYPASSING, .scanning = true }, MM_PRIVATE, { MM_TRY_AGAIN } },
	{ { BYPASSING, .unseen_calls = MM_CALLS_UNKNOWN },
	  MM_PRIVATE,
	  { WATCHED(HOOKS | KERNEL) } },
	{ { BYPASSING, .unseen_calls = MM_CALLS_SHMAT }, MM_PRIVATE, { MM_INLINE_CALL } },
	{ { BYPASSING, .unseen_calls = MM_CALLS_MPROTECT }, MM_PRIVATE, { MM_INLINE_CALL } },
	{ { BYPASSING, .unseen_calls = MM_CALLS_SHMDT }, MM_PRIVATE, { WATCHED(HOOKS | KERNEL) } },
	{ { BYPASSING, .unseen_calls = MM_CALLS_REMAP_FILE_PAGES }, FORKED, { MM_INLINE_CALL } },
	{ { AUTO, HOOKED, OLD_KERNEL }, FORKED, { MM_KERNEL_REFUSED } },
	{ { AUTO, HOOKED, .without_userfaultfd = MM_INLINE_CALL }, MM_PRIVATE, { MM_INLINE_CALL } },
	{ { AUTO, HOOKED, .without_userfaultfd = MM_HMM }, MM_PRIVATE, { MM_HMM } },

	/* The user has accepted the risk. */
	{ { RISKING, .unseen_calls = MM_CALLS_SHMAT }, MM_PRIVATE, { PARTLY(HOOKS) } },
	{ { RISKING, .valgrind = true }, MM_PRIVATE | MM_EXECUTABLE, { MM_VALGRIND_HEAP } },
	{ { .allowed = HOOKS, .hooks = true }, MM_PRIVATE | MM_LIBRARY_DATA, { MM_LOADER } },
	{ { .allowed = KERNEL, NEW_KERNEL }, MM_FILE, { PARTLY(KERNEL | FILES) } },
	{ { .allowed = IMPORT, .importers = true }, MM_PRIVATE, { PARTLY(IMPORT) } },

	/* The hooks have failed. */
	{ { AUTO, NEW_KERNEL }, MM_PRIVATE, { PARTLY(KERNEL) } },
	{ { AUTO, NEW_KERNEL }, MM_PROGRAM_DATA, { MM_KERNEL_REFUSED } },
	{ { AUTO, OLD_KERNEL, .unseen_calls = MM_CALLS_MPROTECT }, MM_PRIVATE, { MM_INLINE_CALL } },
	{ { AUTO, NEW_KERNEL }, MM_FILE, { MM_INLINE_CALL } },
	{ { AUTO, .importers = true }, MM_PRIVATE, { MM_NO_SOURCE } },
	{ { AUTO }, MM_PRIVATE, { MM_NO_SOURCE } },
};

Test(policy, table)
{
	for (size_t i = 0; i < MM_COUNT(rows); i++) {
		struct mm_decision found = mm_policy(&rows[i].coverage, rows[i].kind);

		cr_assert(eq(u32, found.reason, rows[i].decision.reason), "row %zu", i);
		cr_assert(eq(u8, found.sources, rows[i].decision.sources), "row %zu", i);
		cr_assert(eq(int, found.partial, rows[i].decision.partial), "row %zu", i);
	}
}

static void check_defaults(const struct mm_coverage *coverage, unsigned int kind)
{
	struct mm_decision found = mm_policy(coverage, kind);

	if (found.reason != MM_ACCEPTED)
		return;
	/* Admission and the reports rely on this. */
	cr_assert(eq(u32, mm_policy(coverage, MM_PRIVATE).reason, MM_ACCEPTED));
	if (!coverage->plain && (kind & ~(unsigned int)STATIC_DATA))
		cr_assert(ne(uint, found.sources & (KERNEL | CUDA), 0), "kind %#x", kind);
	if (kind & (MM_FILE | MM_REACHABLE))
		cr_assert(ne(uint, found.sources & FILES, 0), "kind %#x", kind);
	cr_assert(zero(uint, kind & (MM_WRITTEN_BACK | MM_SEGMENT | MM_ON_OTHER | MM_MANAGED)));
	cr_assert(eq(int, found.partial, !coverage->hooks));
}

Test(policy, by_default_the_hooks_are_never_alone_beside_inline_calls)
{
	for (unsigned int bits = 0; bits < 1 << 7; bits++) {
		const struct mm_coverage coverage = {
			AUTO,
			.hooks = bits & 1,
			.plain = (bits & 3) == 3,
			.loader = bits & 4,
			.userfaultfd = bits & 8,
			.userfaultfd_shared = bits & 16,
			.importers = bits & 32,
			.cuda = bits & 64,
			.without_userfaultfd = MM_INLINE_CALL,
		};

		for (unsigned int kind = 1; kind < 2 * MM_NOT_REGULAR; kind++)
			check_defaults(&coverage, kind);
	}
}

/* A library can make the process bypassing after its last miss. */
Test(policy, statistics_count_the_scans_last_word)
{
	static struct mm_stats stats = { .coverage = { PLAIN }, .process = MM_BYPASSING };

	stats.sources[MM_BY_USERFAULTFD].status = MM_NOT_NEEDED;
	cr_assert(eq(u8, mm_policy_of(&stats, MM_PRIVATE).sources, HOOKS | KERNEL));
	stats.coverage.allowed = HOOKS;
	stats.sources[MM_BY_USERFAULTFD].status = MM_NOT_CHOSEN;
	cr_assert(mm_policy_of(&stats, MM_PRIVATE).partial);
}
