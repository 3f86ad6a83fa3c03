// SPDX-License-Identifier: BSD-2-Clause
/*
 * A libFuzzer target for the code scan of one CPU. It stands in for the kernel, so that
 * AddressSanitizer sees the scan's memory and its reads; build it with -Dsyscall=fake_syscall.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "patch/patch.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())
#define LARGE (1UL << 20)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
long fake_syscall(long number, ...);

static const uint8_t *file;
static size_t file_size;
static void *graph;

void *mm_map(size_t len)
{
	/* The allocator would take longer over the graph's megabytes than the scan takes. */
	if (len < LARGE)
		return calloc(1, len);
	graph = graph ?: malloc(len);
	return memset(graph, 0, len);
}

long fake_syscall(long number, ...)
{
	uintptr_t args[4];
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < MM_COUNT(args); i++)
		args[i] = va_arg(list, uintptr_t);
	va_end(list);
	if (number == SYS_fstat) {
		((struct stat *)args[1])->st_size = (off_t)file_size;
	} else if (number == SYS_munmap) {
		if (args[1] < LARGE)
			free((void *)args[0]);
	} else {
		REQUIRE(number == SYS_pread64 && args[3] < file_size &&
			args[2] <= file_size - args[3]);
		memcpy((void *)args[1], file + args[3], args[2]);
		return (long)args[2];
	}
	return 0;
}

static bool check_site(const struct mm_syscall_site *site, void *unused)
{
	REQUIRE(site->number >= MM_UNKNOWN_SYSCALL && site->number <= UINT32_MAX);
	REQUIRE(mm_range_empty(site->function) ||
		(site->address >= site->function.start && site->address < site->function.end));
	return true;
}

static bool is_odd(long number)
{
	return number % 2;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Kept from one input to the next, as from one library to the next. */
	static struct mm_scan *scan;
	long code_size;
	int ret;

	file = data;
	file_size = size;
	scan = scan ?: mm_scan_create();
	code_size = mm_scan_open(scan, 0);
	if (code_size == -ENOEXEC)
		return 0;
	REQUIRE(code_size >= 0 && code_size <= (long)size);
	ret = mm_scan_run(scan, size % 4 ? NULL : is_odd, check_site, NULL);
	REQUIRE(!ret || ret == -ENOEXEC);
	return 0;
}
