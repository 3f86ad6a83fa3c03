// SPDX-License-Identifier: BSD-2-Clause
/* What stops a patch part-way: the system's policy, memory, and other patchers. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>

#include "jumps.h"
#include "memory.h"
#include "patch/check.h"
#include "patch/internal.h"
#include "specimens.h"

#define WRITABLE_CODE (RW | PROT_EXEC)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), 0, skipped)

/* Fails a call that asks for this protection; at one address, if that is not 0. */
static void deny(long number, int protection, uintptr_t address, uint32_t error)
{
	struct sock_filter rules[] = {
		LOAD(nr),
		UNLESS(number, 6),
		LOAD(args[2]),
		UNLESS(protection, 4),
		LOAD(args[0]),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, address ? ~0U : 0),
		UNLESS(address, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { MM_COUNT(rules), rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		cases_skip("no seccomp filters here");
}

static long sightings(const struct specimen *specimen)
{
	sighting.count = 0;
	CHECK(specimen->function(0, 0, 0) == getppid());
	return sighting.count;
}

static void check_refused(const char *name, const char *words)
{
	const struct specimen *specimen = specimen_named(name);
	struct mm_patch patch;
	const char *why = specimen_patch(specimen, &patch);

	CHECK(why && strstr(why, words));
	CHECK(mm_patch_owner(&patch) == MM_NOBODY && !sightings(specimen));
}

static const struct specimen *patched(const char *name, struct mm_patch *patch)
{
	const struct specimen *specimen = specimen_named(name);

	CHECK(!specimen_patch(specimen, patch) && sightings(specimen) == 1);
	return specimen;
}

CASE(policy_begins_after_one_patch)
{
	struct mm_patch patch;
	const struct specimen *first = patched("wrapper", &patch);

	deny(SYS_mprotect, WRITABLE_CODE, 0, EACCES);
	check_refused("roomy", "policy");
	CHECK(sightings(first) == 1);
}

CASE(one_page_cannot_be_written)
{
	uintptr_t page = mm_pages((uintptr_t)specimen_named("roomy")->function, 1).start;
	struct mm_patch patch;

	deny(SYS_mprotect, mm_cpu_protection(page, mm_pages(page, 1)) | PROT_WRITE, page, EACCES);
	check_refused("roomy", "policy");
	patched("wrapper", &patch);
}

CASE(no_memory_for_stubs)
{
	deny(SYS_mmap, PROT_READ | PROT_EXEC, 0, ENOMEM);
	check_refused("wrapper", "no memory");
}

CASE(applying_twice_patches_once)
{
	struct mm_patch patch;
	const struct specimen *specimen = patched("wrapper", &patch);

	CHECK(!mm_patch_apply(&patch, MM_AT_SYSCALLS, specimen_handler));
	CHECK(sightings(specimen) == 1);
}

CASE(code_without_a_file_or_a_size)
{
	struct mm_patch patch;
	char *code = fresh(PAGE);

	CHECK(strstr(mm_patch_find(&patch, code, 0), "size is unknown"));
	CHECK(strstr(mm_patch_find(&patch, code, 16), "file"));
	CHECK(strstr(mm_patch_find(&patch, (char *)specimen_named("roomy")->function + 4, 0),
		     "size is unknown"));
}

CASE(size_of_a_function_without_a_symbol)
{
	static struct mm_patch patch;

	CHECK(!mm_patch_find(&patch, deny, 0));
	CHECK(patch.function.size > 32 && patch.function.size < 4096);
}

static void intrude(const struct foreign_jump *jump, const struct specimen *specimen)
{
	uint8_t bytes[FOREIGN_JUMP_MAX];
	size_t size = jump->write(bytes, (uintptr_t)specimen->function,
				  (uintptr_t)specimen_named("wrapper")->function);

	foreign_overwrite(specimen->function, bytes, size);
}

static void check_stranger(struct mm_patch *patch)
{
	const char *owner = mm_patch_other_owner(patch);

	CHECK(mm_patch_owner(patch) == MM_OTHER);
	CHECK(owner && strstr(owner, "libspecimens"));
	CHECK(mm_cpu_follow((void *)patch->function.address, patch->function.size,
			    patch->function.address) ==
	      (uintptr_t)specimen_named("wrapper")->function);
}

static void stranger_first(const void *jump)
{
	const struct specimen *specimen = specimen_named("roomy");
	struct mm_patch patch;
	const char *why;

	intrude(jump, specimen);
	why = specimen_patch(specimen, &patch);
	CHECK(why && strstr(why, "someone else"));
	check_stranger(&patch);
	CHECK(!sightings(specimen));
}

static void stranger_later(const void *jump)
{
	static struct mm_sentry sentry;
	struct mm_patch patch;
	const struct specimen *specimen = patched("roomy", &patch);

	mm_sentry_post(&sentry, &patch);
	CHECK(!mm_sentry_alarmed(&sentry));
	intrude(jump, specimen);
	CHECK(mm_sentry_alarmed(&sentry));
	check_stranger(&patch);
	CHECK(mm_patch_apply(&patch, MM_AT_SYSCALLS, specimen_handler));
}

__attribute__((constructor)) static void add_strangers(void)
{
	for (const struct foreign_jump *jump = foreign_jumps; jump->name; jump++) {
		cases_add(stranger_first, jump, "stranger_first/%s", jump->name);
		cases_add(stranger_later, jump, "stranger_later/%s", jump->name);
	}
}
