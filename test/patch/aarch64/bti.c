// SPDX-License-Identifier: BSD-2-Clause
/* A patch leaves a page's guard of branch targets as it found it. */
#include <signal.h>
#include <sys/wait.h>

#include "../jumps.h"
#include "../specimens.h"
#include "memory.h"
#include "process.h"

static void exit_quietly(int signal)
{
	_exit(SIGILL);
}

static bool is_guarded(const struct specimen *specimen)
{
	pid_t child = fork();
	int status;

	if (!child) {
		signal(SIGILL, exit_quietly);
		/* Past the landing pad. */
		((long (*)(void))((uintptr_t)specimen->function + 4))();
		_exit(0);
	}
	status = wait_for(child);
	cr_assert(eq(int, WIFEXITED(status), true), "status %#x", status);
	return WEXITSTATUS(status) == SIGILL;
}

static const struct specimen *guarded(const char *name)
{
	if (!is_guarded(specimen_named(name)))
		cr_skip("this CPU, kernel or loader has no BTI");
	return specimen_named(name);
}

/* An entry's page is replaced and a system call's is written. Both lie on the same page. */
Test(bti, guard_survives_patches)
{
	const struct specimen *all[] = { guarded("wrapper"), guarded("plain"),
					 guarded("two_calls") };
	struct mm_patch patch;

	for (size_t i = 0; i < MM_COUNT(all); i++) {
		assert_success(specimen_patch(all[i], &patch));
		cr_assert(is_guarded(all[i]));
	}
}

Test(bti, guard_that_another_patcher_lifted_stays_off)
{
	const struct specimen *theirs = guarded("roomy"), *ours = guarded("neighbour");
	uint8_t jump[FOREIGN_JUMP_MAX];
	struct mm_patch patch;

	foreign_overwrite(theirs->function, jump,
			  foreign_jumps->write(jump, 0, (uintptr_t)ours->function));
	assert_success(specimen_patch(ours, &patch));
	cr_assert(not(is_guarded(ours)));
	cr_assert(eq(long, theirs->function(0, 0, 0), getppid()));
	cr_assert(eq(long, sighting.count, 1));
}
