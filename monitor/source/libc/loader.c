// SPDX-License-Identifier: BSD-2-Clause
/*
 * The loader has its own mmap() and munmap(), under no symbol. The code scan finds them, and
 * likewise proves that libc has no releasing call besides those that are hooked by name.
 */
#include <stdio.h>

#include "libc.h"

#define MAX_FUNCTIONS 16

struct sites {
	struct dl_phdr_info object;
	bool (*is_hooked)(uintptr_t address);
	size_t count;
	struct {
		struct mm_range function;
		long number;
	} unhooked[MAX_FUNCTIONS];
};

/* A library is scanned here, before any of its code can run, and from the loader's descriptor. */
static bool handle_loader_call(struct mm_call *call)
{
	const long *a = call->args;

	if (call->number != SYS_mmap || !(a[2] & PROT_EXEC) || (a[3] & MAP_ANONYMOUS))
		return mm_calls_handle(call);
	/* The call comes first: a scan that is deferred must find the code in /proc/self/maps. */
	if (!mm_calls_handle(call))
		call->number = mm_syscall6(SYS_mmap, a[0], a[1], a[2], a[3], a[4], a[5]);
	if (!mm_failed(call->number) && mm_process_kind() != MM_BYPASSING) {
		struct mm_scan *scan = mm_scan_create();

		mm_process_scan(scan, (int)a[4], true);
		mm_scan_destroy(scan);
	}
	return true;
}

static bool needs_hook(long number)
{
	return mm_scan_bypassing_call(number) || (number == SYS_mprotect && mm_mprotect_releases);
}

/*
 * A number that is computed at run time is no concern in glibc: besides syscall(), only the code
 * for setuid() and for cancellation points has one, and neither maps or releases.
 */
static bool collect(const struct mm_syscall_site *site, void *arg)
{
	struct sites *sites = arg;
	uintptr_t bias = sites->object.dlpi_addr;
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

static bool hook_object(uintptr_t address, const char *name, mm_handler *handler,
			bool (*is_hooked)(uintptr_t address))
{
	struct sites sites = { .is_hooked = is_hooked };
	long fd = mm_segment_owner(address, &sites.object) ? mm_objects_open(address) : -1;
	int ret = fd < 0 ? (int)fd : mm_scan_file((int)fd, needs_hook, collect, &sites);
	bool complete = !ret && sites.count < MAX_FUNCTIONS;
	char what[sizeof(mm_stats->bypass)] = "has been replaced or cannot be read";

	if (fd >= 0)
		mm_syscall(SYS_close, fd);
	for (size_t i = 0; i < sites.count; i++) {
		const char *why = hook(sites.unhooked[i].function, handler);

		if (why)
			snprintf(what, sizeof(what), "has an unhooked %s call: %s",
				 mm_scan_bypassing_call(sites.unhooked[i].number) ?: "mprotect",
				 why);
		complete &= !why;
	}
	if (!complete)
		mm_process_bypasses(fd < 0 ? name : sites.object.dlpi_name, what);
	return complete;
}

bool mm_loader_hook(bool (*is_hooked)(uintptr_t address))
{
	hook_object(mm_objects_libc(), "libc", mm_calls_handle, is_hooked);
	return hook_object(mm_objects_loader(), "the loader", handle_loader_call, is_hooked);
}
