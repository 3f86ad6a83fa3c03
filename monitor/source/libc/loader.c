// SPDX-License-Identifier: BSD-2-Clause
/*
 * The loader has its own mmap() and munmap(), under no symbol. The code scan finds them, and
 * likewise proves that libc has no releasing call besides those that are hooked by name.
 */
#include <stdio.h>

#include "libc.h"

#define MAX_FUNCTIONS 16

struct sites {
	struct mm_mapping header;
	uintptr_t bias;
	int error;
	bool (*is_hooked)(uintptr_t address);
	size_t count;
	struct {
		struct mm_range function;
		long number;
	} unhooked[MAX_FUNCTIONS];
};

/* The version changes after the call, so that a list that was made before it does not last. */
static bool handle_loader_call(struct mm_call *call)
{
	const long *a = call->args;

	if (!mm_calls_handle(call))
		call->number = mm_syscall6(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
	mm_objects_version++;
	return true;
}

static bool needs_hook(long number)
{
	const struct mm_bypassing_call *call = mm_scan_bypassing_call(number);

	return call && (call->kind != MM_CALLS_MPROTECT || mm_mprotect_releases);
}

/*
 * A number that is computed at run time is no concern in glibc: besides syscall(), only the code
 * for setuid() and for cancellation points has one, and neither maps or releases.
 */
static bool collect(const struct mm_syscall_site *site, void *arg)
{
	struct sites *sites = arg;
	uintptr_t bias = sites->bias;
	struct mm_range function = { bias + site->function.start, bias + site->function.end };

	if (site->number == MM_UNKNOWN_SYSCALL || sites->is_hooked(bias + site->address) ||
	    !needs_hook(site->number))
		return true;
	for (size_t i = 0; i < sites->count; i++)
		if (sites->unhooked[i].function.start == function.start)
			return true;
	sites->unhooked[sites->count].function = function;
	sites->unhooked[sites->count].number = site->number;
	return ++sites->count < MAX_FUNCTIONS;
}

/* No other patcher knows these functions, so hits do not check them. */
static const char *hook(struct mm_range function, mm_handler *handler)
{
	static struct mm_patch patches[2 * MAX_FUNCTIONS];
	static size_t count;
	struct mm_patch *patch = &patches[count++];

	if (mm_range_empty(function))
		return "its size is unknown";
	return mm_patch_find(patch, (void *)function.start, mm_range_len(function))
		       ?: mm_patch_apply(patch, MM_AT_SYSCALLS, handler);
}

static void find_sites(void *arg, bool apart)
{
	struct sites *sites = arg;
	long fd = mm_mapping_open(&sites->header);

	if (fd < 0)
		return;
	sites->error = mm_scan_file((int)fd, needs_hook, collect, sites);
	mm_syscall(SYS_close, fd);
}

static bool hook_object(uintptr_t address, const char *name, mm_handler *handler,
			bool (*is_hooked)(uintptr_t address))
{
	struct sites sites = { .error = -ESTALE, .is_hooked = is_hooked };
	const struct mm_object *object;
	struct dl_phdr_info elf;
	bool complete;

	if (mm_segment_owner(address, &elf) && (object = mm_object_at(address))) {
		sites.header = object->header;
		sites.bias = elf.dlpi_addr;
		mm_run_apart(find_sites, &sites);
	}
	complete = !sites.error && sites.count < MAX_FUNCTIONS;
	if (!complete)
		mm_process_bypasses(MM_CALLS_UNKNOWN, name, "has been replaced or cannot be read");
	for (size_t i = 0; i < sites.count; i++) {
		const struct mm_bypassing_call *call =
			mm_scan_bypassing_call(sites.unhooked[i].number);
		const char *why = hook(sites.unhooked[i].function, handler);
		char what[sizeof(mm_stats->bypass)];

		if (!why)
			continue;
		snprintf(what, sizeof(what), "has an unhooked %s call: %s", call->name, why);
		mm_process_bypasses(call->kind, name, what);
		complete = false;
	}
	return complete;
}

bool mm_loader_hook(bool (*is_hooked)(uintptr_t address))
{
	hook_object(mm_code_libc(), "libc", mm_calls_handle, is_hooked);
	return hook_object(mm_code_loader(), "the loader", handle_loader_call, is_hooked);
}
