// SPDX-License-Identifier: BSD-2-Clause
/* Each specimen gives the same results after a patch as before, or is refused for its reason. */
#include <fcntl.h>
#include <string.h>

#include "memory.h"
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
	CHECK(sighting.count == 1);
	CHECK(sighting.call.args[0] == input && sighting.call.args[1] == B &&
	      sighting.call.args[2] == C);
	CHECK(specimen->point == MM_AT_ENTRY || sighting.call.number == SYS_getppid);
}

static void check_sealed(const struct specimen *specimen)
{
	int zeros = open("/dev/zero", O_RDONLY);

	CHECK(zeros >= 0 && read(zeros, (void *)specimen->site, 1) < 0 && !close(zeros));
}

static void try_specimen(const void *arg)
{
	const struct specimen *specimen = arg;
	long results[MM_COUNT(inputs)];
	struct mm_patch patch;
	const char *why;

	sighting.answer = 0;
	for (size_t i = 0; i < MM_COUNT(inputs); i++)
		results[i] = run(specimen, inputs[i]);
	why = specimen_patch(specimen, &patch);
	if (specimen->refusal[0] ? !why || !strstr(why, specimen->refusal) : why != NULL)
		cases_fail("%s", why ? why : "it was patched");
	CHECK(mm_patch_owner(&patch) == (why ? MM_NOBODY : MM_MEMMON));
	CHECK(why || patch.function.address + patch.plan.sites->start == (uintptr_t)specimen->site);
	check_sealed(specimen);
	for (size_t i = 0; i < MM_COUNT(inputs); i++) {
		CHECK(run(specimen, inputs[i]) == results[i]);
		if (why)
			CHECK(!sighting.count);
		else
			check_sighting(specimen, inputs[i]);
	}
	/* Every specimen adds to its system call's result. */
	sighting.answer = ANSWER;
	if (!why && specimen->point == MM_AT_SYSCALLS)
		CHECK(run(specimen, inputs[1]) == results[1] - getppid() + ANSWER);
}

/* Each in turn, so that a refusal comes between patches, and stubs fill more than a page. */
CASE(all_in_one_process)
{
	for (const struct specimen *specimen = specimens; specimen->name; specimen++)
		try_specimen(specimen);
}

static bool is_placed(const struct specimen *specimen)
{
	return !strncmp(specimen->name, "aligned_", strlen("aligned_"));
}

CASE(every_alignment)
{
	uint64_t offsets = 0;

	for (const struct specimen *specimen = specimens; specimen->name; specimen++) {
		if (is_placed(specimen)) {
			try_specimen(specimen);
			offsets |= 1ULL << (uintptr_t)specimen->site % 64;
		}
	}
	CHECK((offsets & 0x1111111111111111) == 0x1111111111111111);
}

__attribute__((constructor)) static void add_specimens(void)
{
	for (const struct specimen *specimen = specimens; specimen->name; specimen++)
		if (!is_placed(specimen))
			cases_add(try_specimen, specimen, "%s/%s",
				  specimen->refusal[0] ? "refused" : "patched", specimen->name);
}
