// SPDX-License-Identifier: BSD-2-Clause
/* What stops a patch part-way: the system's policy, memory, and other patchers. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>

#include "jumps.h"
#include "memory.h"
#include "patch/internal.h"
#include "specimens.h"

#define WRITABLE_CODE (RW | PROT_EXEC)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), 0, skipped)

/* Fails a call with this third argument; if `address` is not 0, only with that as its first. */
static void deny(long number, int third, uintptr_t address, uint32_t error)
{
	struct sock_filter rules[] = {
		LOAD(nr),
		UNLESS(number, 6),
		LOAD(args[2]),
		UNLESS(third, 4),
		LOAD(args[0]),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, address ? ~0U : 0),
		UNLESS(address, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { MM_COUNT(rules), rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		cr_skip("no seccomp filters here");
}

static long sightings(const struct specimen *specimen)
{
	sighting.count = 0;
	cr_assert(eq(long, specimen->function(0, 0, 0), getppid()));
	return sighting.count;
}

static void check_refused(const char *name, const char *words)
{
	const struct specimen *specimen = specimen_named(name);
	struct mm_patch patch;

	assert_refusal(specimen_patch(specimen, &patch), words);
	cr_assert(eq(uint, mm_patch_owner(&patch), MM_NOBODY));
	cr_assert(zero(long, sightings(specimen)));
}

static const struct specimen *patched(const char *name, struct mm_patch *patch)
{
	const struct specimen *specimen = specimen_named(name);

	assert_success(specimen_patch(specimen, patch));
	cr_assert(eq(long, sightings(specimen), 1));
	return specimen;
}

Test(failures, policy_begins_after_one_patch)
{
	struct mm_patch patch;
	const struct specimen *first = patched("wrapper", &patch);

	deny(SYS_mprotect, WRITABLE_CODE, 0, EACCES);
	check_refused("roomy", mm_patch_forbidden);
	cr_assert(eq(long, sightings(first), 1));
}

Test(failures, one_page_cannot_be_written)
{
	uintptr_t page = mm_pages((uintptr_t)specimen_named("roomy")->function, 1).start;
	struct mm_patch patch;

	deny(SYS_mprotect, mm_cpu_protection(page, mm_pages(page, 1)) | PROT_WRITE, page, EACCES);
	check_refused("roomy", mm_patch_forbidden);
	patched("wrapper", &patch);
}

Test(failures, no_memory_for_stubs)
{
	deny(SYS_mmap, PROT_READ | PROT_EXEC, 0, ENOMEM);
	check_refused("wrapper", "no memory");
}

/* A specimen whose jump cannot be stored, so that its page is replaced. */
static const struct specimen *needs_new_page(void)
{
	for (const struct specimen *specimen = specimens; specimen->name; specimen++)
		if (!specimen->refusal[0] && !mm_cpu_can_store(specimen->site))
			return specimen;
	cr_fatal("no specimen needs its page replaced");
	return NULL;
}

Test(failures, page_cannot_be_replaced)
{
	const struct specimen *specimen = needs_new_page();
	struct mm_patch patch;

	/* The third argument of mremap() is the new size. */
	deny(SYS_mremap, (int)PAGE, 0, ENOMEM);
	assert_refusal(specimen_patch(specimen, &patch), "cannot be replaced");
	specimen->function(0, 0, 0);
	cr_assert(zero(long, sighting.count));
}

Test(failures, page_is_replaced_without_its_file)
{
	const struct specimen *specimen = needs_new_page();
	static struct mm_patch patch;

	assert_success(specimen_find(specimen, &patch));
	mm_patch_done();
	deny(SYS_openat, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0, ENOENT);
	assert_success(mm_patch_apply(&patch, (enum mm_point)specimen->point, specimen_handler));
	specimen->function(0, 0, 0);
	cr_assert(eq(long, sighting.count, 1));
}

Test(failures, applying_twice_patches_once)
{
	struct mm_patch patch;
	const struct specimen *specimen = patched("wrapper", &patch);

	assert_success(mm_patch_apply(&patch, MM_AT_SYSCALLS, specimen_handler));
	cr_assert(eq(long, sightings(specimen), 1));
}

Test(failures, code_without_a_file_or_a_size)
{
	struct mm_patch patch;
	char *code = fresh(PAGE);

	assert_refusal(mm_patch_find(&patch, code, 0), "size is unknown");
	assert_refusal(mm_patch_find(&patch, code, 16), "file");
	assert_refusal(mm_patch_find(&patch, (char *)specimen_named("roomy")->function + 4, 0),
		       "size is unknown");
}

Test(failures, size_of_a_function_without_a_symbol)
{
	static struct mm_patch patch;

	assert_success(mm_patch_find(&patch, deny, 0));
	cr_assert(gt(sz, patch.function.size, 32));
	cr_assert(lt(sz, patch.function.size, 4096));
}

static void patch_as_other(const struct foreign_jump *jump, const struct specimen *specimen)
{
	uint8_t bytes[FOREIGN_JUMP_MAX];
	size_t size = jump->write(bytes, (uintptr_t)specimen->function,
				  (uintptr_t)specimen_named("wrapper")->function);

	foreign_overwrite(specimen->function, bytes, size);
}

static void check_other_owner(struct mm_patch *patch)
{
	cr_assert(eq(uint, mm_patch_owner(patch), MM_OTHER));
	cr_assert(ne(ptr, strstr(mm_patch_other_owner(patch) ?: "", "libspecimens"), NULL));
	cr_assert(
		eq(uptr, mm_patch_leads_to(patch), (uintptr_t)specimen_named("wrapper")->function));
	cr_assert(eq(ptr, (void *)mm_patch_apply(patch, MM_AT_SYSCALLS, specimen_handler),
		     (void *)mm_patch_taken));
}

static struct criterion_test_params each_jump(void)
{
	for (size_t i = 0; foreign_jumps[i].name; i++)
		variant_add(NULL, i, foreign_jumps[i].name);
	return variants_added();
}

ParameterizedTestParameters(failures, other_patcher_first)
{
	return each_jump();
}

ParameterizedTest(struct variant *variant, failures, other_patcher_first)
{
	const struct specimen *specimen = specimen_named("roomy");
	struct mm_patch patch;

	patch_as_other(&foreign_jumps[variant->row], specimen);
	assert_refusal(specimen_patch(specimen, &patch), mm_patch_taken);
	check_other_owner(&patch);
	cr_assert(zero(long, sightings(specimen)));
}

ParameterizedTestParameters(failures, other_patcher_later)
{
	return each_jump();
}

ParameterizedTest(struct variant *variant, failures, other_patcher_later)
{
	struct mm_patch patch;
	const struct specimen *specimen = patched("roomy", &patch);

	mm_patch_check_add(&patch);
	cr_assert(not(mm_patches_changed()));
	patch_as_other(&foreign_jumps[variant->row], specimen);
	cr_assert(mm_patches_changed());
	check_other_owner(&patch);
}
