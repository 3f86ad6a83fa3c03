// SPDX-License-Identifier: BSD-2-Clause
/* A patch leaves a page's guard of branch targets as it found it. */
#include <signal.h>
#include <sys/wait.h>

#include "../jumps.h"
#include "../specimens.h"
#include "memory.h"

static void leave_quietly(int signal)
{
	_exit(SIGILL);
}

static void call_past_landing_pad(const void *arg)
{
	const struct specimen *specimen = arg;

	signal(SIGILL, leave_quietly);
	((long (*)(void))((uintptr_t)specimen->function + 4))();
}

static bool is_guarded(const struct specimen *specimen)
{
	int status = cases_fork(call_past_landing_pad, specimen);

	CHECK(WIFEXITED(status));
	return WEXITSTATUS(status) == SIGILL;
}

static const struct specimen *guarded(const char *name)
{
	if (!is_guarded(specimen_named(name)))
		cases_skip("this CPU, kernel or loader has no BTI");
	return specimen_named(name);
}

/* An entry's page is swapped and a system call's is written. Both lie on the same page. */
CASE(guard_survives_patches)
{
	const struct specimen *all[] = { guarded("wrapper"), guarded("plain"),
					 guarded("two_calls") };
	struct mm_patch patch;

	for (size_t i = 0; i < MM_COUNT(all); i++)
		CHECK(!specimen_patch(all[i], &patch) && is_guarded(all[i]));
}

CASE(guard_that_a_stranger_lifted_stays_off)
{
	const struct specimen *theirs = guarded("roomy"), *ours = guarded("neighbour");
	uint8_t jump[FOREIGN_JUMP_MAX];
	struct mm_patch patch;

	foreign_overwrite(theirs->function, jump,
			  foreign_jumps->write(jump, 0, (uintptr_t)ours->function));
	CHECK(!specimen_patch(ours, &patch) && !is_guarded(ours));
	CHECK(theirs->function(0, 0, 0) == getppid() && sighting.count == 1);
}
