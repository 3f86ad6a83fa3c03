// SPDX-License-Identifier: BSD-2-Clause
/* Each specimen gives the same results after a patch as before, or is refused for its reason. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "memory.h"
#include "patch/internal.h"
#include "specimens.h"

#define ANSWER 4242

static const long inputs[] = { 0, 1, 2, 7, -3, 0x4321, 0x7654321, 0x180000005 };

#define B 2
#define C 900

static long run(const struct specimen *specimen, long input)
{
	specimen_variable[0] = input;
	specimen_variable[1] = ~input * 3;
	sighting.count = 0;
	return specimen->function(input, B, C);
}

static void check_sighting(const struct specimen *specimen, long input)
{
	cr_assert(eq(long, sighting.count, 1));
	cr_assert(eq(long, sighting.call.args[0], input));
	cr_assert(eq(long, sighting.call.args[1], B));
	cr_assert(eq(long, sighting.call.args[2], C));
	if (specimen->point == MM_AT_SYSCALLS)
		cr_assert(eq(long, sighting.call.number, SYS_getppid));
}

static void check_read_only(const struct specimen *specimen)
{
	int zeros = open("/dev/zero", O_RDONLY);

	cr_assert(eq(long, read(zeros, (void *)specimen->site, 1), -1));
	cr_assert(zero(int, close(zeros)));
}

static void try_specimen(const struct specimen *specimen)
{
	long results[MM_COUNT(inputs)];
	struct mm_patch patch;
	const char *why;

	sighting.answer = 0;
	for (size_t i = 0; i < MM_COUNT(inputs); i++)
		results[i] = run(specimen, inputs[i]);
	why = specimen_patch(specimen, &patch);
	if (specimen->refusal[0]) {
		assert_refusal(why, specimen->refusal);
	} else {
		assert_success(why);
		cr_assert(eq(uptr, patch.function.address + patch.plan.sites->start,
			     (uintptr_t)specimen->site));
	}
	cr_assert(eq(uint, mm_patch_owner(&patch), why ? MM_NOBODY : MM_MEMMON));
	check_read_only(specimen);
	for (size_t i = 0; i < MM_COUNT(inputs); i++) {
		cr_assert(eq(long, run(specimen, inputs[i]), results[i]), "%s", specimen->name);
		if (why)
			cr_assert(zero(long, sighting.count));
		else
			check_sighting(specimen, inputs[i]);
	}
	/* Every specimen adds to its system call's result. */
	sighting.answer = ANSWER;
	if (!why && specimen->point == MM_AT_SYSCALLS)
		cr_assert(eq(long, run(specimen, inputs[1]), results[1] - getppid() + ANSWER));
}

/* Each in turn, so that a refusal comes between patches, and stubs fill more than a page. */
Test(relocate, all_in_one_process)
{
	for (const struct specimen *specimen = specimens; specimen->name; specimen++)
		try_specimen(specimen);
}

static bool is_placed(const struct specimen *specimen)
{
	return !strncmp(specimen->name, "aligned_", strlen("aligned_"));
}

Test(relocate, every_alignment)
{
	uint64_t offsets = 0, possible = 0;

	for (const struct specimen *specimen = specimens; specimen->name; specimen++) {
		if (is_placed(specimen)) {
			try_specimen(specimen);
			cr_assert(zero(sz, strlen(specimen->refusal)));
			offsets |= 1ULL << (uintptr_t)specimen->site % 64;
		}
	}
	for (size_t offset = 0; offset < 64; offset += mm_cpu.alignment)
		possible |= 1ULL << offset;
	cr_assert(eq(u64, offsets, possible));
}

/* A profiler finds a function's name through the file and the offset in /proc/self/maps. */
Test(relocate, patched_pages_still_map_their_file)
{
	for (const struct specimen *specimen = specimens; specimen->name; specimen++) {
		struct mm_patch patch;

		specimen_patch(specimen, &patch);
	}
	for (const struct specimen *specimen = specimens; specimen->name; specimen++) {
		FILE *maps = fopen("/proc/self/maps", "r");
		uintptr_t site = (uintptr_t)specimen->site, start = 0, end = 0, offset = 0;
		char line[PATH_MAX + 128];
		Dl_info library;

		while (site - start >= end - start && fgets(line, sizeof(line), maps)) {
			char *text;

			start = strtoul(line, &text, 16);
			end = strtoul(text + 1, &text, 16);
			offset = strtoul(text + strlen(" r-xp"), NULL, 16);
		}
		fclose(maps);
		cr_assert(ne(ptr, strstr(line, "libspecimens"), NULL), "%s", line);
		cr_assert(dladdr(specimen->site, &library));
		cr_assert(eq(uptr, start - offset, (uintptr_t)library.dli_fbase));
	}
}

ParameterizedTestParameters(relocate, specimen)
{
	for (size_t i = 0; specimens[i].name; i++) {
		char label[64];

		snprintf(label, sizeof(label), "%s/%s",
			 specimens[i].refusal[0] ? "refused" : "patched", specimens[i].name);
		if (!is_placed(&specimens[i]))
			variant_add(NULL, i, label);
	}
	return variants_added();
}

ParameterizedTest(struct variant *variant, relocate, specimen)
{
	try_specimen(&specimens[variant->row]);
}
