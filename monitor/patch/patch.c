// SPDX-License-Identifier: BSD-2-Clause
/* Builds a function's stubs, writes the jumps to them, and tells who has patched a function. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

const char mm_patch_forbidden[] = "the system's policy forbids writable code";
const char mm_patch_taken[] = "someone else has patched it";

const char *mm_patch_find(struct mm_patch *patch, const void *address, size_t size)
{
	const uint8_t *in_file;
	uint8_t *original;

	size = size ?: mm_extent((uintptr_t)address);
	if (!size)
		return "its size is unknown";
	in_file = mm_origin((struct mm_range){ (uintptr_t)address, (uintptr_t)address + size });
	if (!in_file)
		return "its library's file is gone or unreadable";
	original = malloc(size);
	if (!original)
		return "out of memory";
	memcpy(original, in_file, size);
	*patch = (struct mm_patch){ .function = { (uintptr_t)address, size, original } };
	return NULL;
}

/* Not memcmp(): a sanitizer would take another thread's patching for a race in the program. */
static __attribute__((no_sanitize_thread)) bool reads_as(const struct mm_function *function,
							 const uint8_t *bytes)
{
	const volatile uint8_t *code = (const uint8_t *)function->address;

	for (size_t i = 0; i < function->size; i++)
		if (code[i] != bytes[i])
			return false;
	return true;
}

enum mm_owner mm_patch_owner(const struct mm_patch *patch)
{
	if (patch->patched && reads_as(&patch->function, patch->patched))
		return MM_MEMMON;
	return reads_as(&patch->function, patch->function.original) ? MM_NOBODY : MM_OTHER;
}

uintptr_t mm_patch_leads_to(const struct mm_patch *patch)
{
	const struct mm_function *function = &patch->function;

	return mm_cpu_follow((const uint8_t *)function->address, function->size, function->address);
}

const char *mm_patch_other_owner(const struct mm_patch *patch)
{
	const struct mm_object *owner = mm_object_at(mm_patch_leads_to(patch));

	return owner ? owner->path : NULL;
}

void mm_patch_publish(const struct mm_patch *patch, const char *name, bool seen)
{
	enum mm_owner owner = patch->function.original ? mm_patch_owner(patch) : MM_OTHER;
	const char *path = owner == MM_NOBODY ? "nobody" : "memmon";

	if (owner == MM_OTHER)
		path = (patch->function.original ? mm_patch_other_owner(patch) : NULL) ?: "unknown";
	mm_stats_symbol(name, strrchr(path, '/') ? strrchr(path, '/') + 1 : path, seen);
}

static const char *build_stub(const struct mm_patch *patch, const struct mm_site *site,
			      enum mm_point point, mm_handler *handler, uint8_t *patched)
{
	uintptr_t from = patch->function.address + site->start;
	uintptr_t at = mm_stubs_reserve(from);
	uint8_t stub[MM_MAX_STUB], jump[MM_MAX_JUMP];
	size_t stub_size, jump_size;

	if (!at)
		return "no memory is free within reach of a jump";
	stub_size = mm_cpu_stub(stub, at, &patch->function, site, point, handler);
	jump_size = mm_cpu_jump(jump, from, at);
	if (!stub_size || !jump_size)
		return "an operand is out of the stub's reach";
	if (mm_stubs_commit(at, stub, stub_size))
		return mm_patch_forbidden;
	memcpy(patched + site->start, jump, jump_size);
	return NULL;
}

static const char *build_stubs(struct mm_patch *patch, enum mm_point point, mm_handler *handler)
{
	const char *why = mm_cpu_plan(&patch->function, point, &patch->plan);
	uint8_t *patched = why ? NULL : malloc(patch->function.size);

	if (!patched)
		return why ? why : "out of memory";
	memcpy(patched, patch->function.original, patch->function.size);
	for (size_t i = 0; !why && i < patch->plan.count; i++)
		why = build_stub(patch, &patch->plan.sites[i], point, handler, patched);
	if (why)
		free(patched);
	else
		patch->patched = patched;
	return why;
}

/* The pages being written, which other threads go on running. The control lock protects both. */
static struct mm_range open_pages;
static int code_protection;

static long protect(int extra)
{
	return mm_syscall(SYS_mprotect, open_pages.start, mm_range_len(open_pages),
			  code_protection | extra);
}

/*
 * Makes every thread fetch its code anew: munmap() of a present page interrupts each CPU that runs
 * the process. It uses a spare page, so that half-written code stays writable whatever fails.
 */
static void sync_threads(void)
{
	long page = mm_syscall(SYS_mmap, 0, mm_page_size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);

	if (mm_failed(page)) {
		/* Waits for a timer interrupt, which has the same effect. */
		mm_sleep(20 * MM_MILLISECOND);
		return;
	}
	mm_syscall(SYS_munmap, page, mm_page_size);
}

static bool store_jumps(const struct mm_patch *patch)
{
	const struct mm_site *first = patch->plan.sites, *end = first + patch->plan.count;
	uint8_t *code = (uint8_t *)patch->function.address;

	for (const struct mm_site *site = first; site < end; site++)
		if (!mm_cpu_can_store(code + site->start))
			return false;
	for (const struct mm_site *site = first; site < end; site++)
		mm_cpu_store(code + site->start, patch->patched + site->start, sync_threads);
	return true;
}

/* Not memcpy(): code may hold constants, with a sanitizer's red zones between them. */
static __attribute__((no_sanitize_address, no_sanitize_thread)) void
copy_pages(uint8_t *copy, struct mm_range pages)
{
	for (size_t at = 0; at < mm_range_len(pages); at += sizeof(uint64_t))
		*(uint64_t *)(copy + at) = *(const volatile uint64_t *)(pages.start + at);
}

/*
 * Where no store is safe, mremap() puts a patched copy in the place of the pages. The kernel does
 * that with the address space locked, so a thread runs either the old instruction or the jump.
 * The copy maps the same file if it can, for profilers that find symbols by /proc/self/maps.
 */
static bool replace_pages(const struct mm_patch *patch)
{
	size_t first = patch->plan.sites[0].start;
	size_t size = patch->plan.sites[patch->plan.count - 1].resume - first;
	struct mm_range code = { patch->function.address + first,
				 patch->function.address + first + size };
	struct mm_range pages = mm_pages(code.start, size);
	size_t len = mm_range_len(pages);
	uint8_t *copy = mm_origin_map(code) ?: mm_map(len);

	if (!copy)
		return false;
	copy_pages(copy, pages);
	memcpy(copy + (code.start - pages.start), patch->patched + first, size);
	__builtin___clear_cache((char *)copy, (char *)copy + len);
	if (!mm_syscall(SYS_mprotect, copy, len, code_protection) &&
	    !mm_failed(mm_syscall(SYS_mremap, copy, len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
				  pages.start)))
		return true;
	mm_syscall(SYS_munmap, copy, len);
	return false;
}

static const char *write_jumps(struct mm_patch *patch)
{
	const struct mm_function *function = &patch->function;
	const char *why = NULL;

	open_pages = mm_pages(function->address, function->size);
	code_protection = mm_cpu_protection(function->address, open_pages);
	if (protect(PROT_WRITE))
		why = mm_patch_forbidden;
	else if (mm_patch_owner(patch) != MM_NOBODY)
		why = mm_patch_taken;
	else if (!store_jumps(patch) && !replace_pages(patch))
		why = "its pages cannot be replaced";
	protect(0);
	mm_tools_code_changed((void *)function->address, function->size);
	return why;
}

const char *mm_patch_apply(struct mm_patch *patch, enum mm_point point, mm_handler *handler)
{
	enum mm_owner owner = mm_patch_owner(patch);
	sigset_t all, before;
	const char *why;

	if (owner != MM_NOBODY)
		return owner == MM_MEMMON ? NULL : mm_patch_taken;
	if (!MM_TOOLS_CAN_PATCH)
		return "this build cannot patch under Valgrind";
	why = patch->patched ? NULL : build_stubs(patch, point, handler);
	if (why)
		return why;
	/* Blocks signals: a handler that called the half-patched function would spin for ever. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	why = write_jumps(patch);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return why;
}
