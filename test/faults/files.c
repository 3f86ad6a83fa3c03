// SPDX-License-Identifier: BSD-2-Clause
/* Takes away each kernel feature that the files source uses, and counts a hit's system calls. */
#include <stdlib.h>

#include "domain.h"
#include "kernel.h"
#include "process.h"

#define POPULATE_READ 22
#define PAGEMAP_SCAN_REQUEST 0xc0606610

enum { SCAN = 1 << 0, POPULATE = 1 << 1, PAGEMAP = 1 << 2, INOTIFY = 1 << 3, SOCKETS = 1 << 4 };

static const struct kernel {
	const char *name;
	unsigned int lacks;
	bool caches_shared, caches_private;
} kernels[] = {
	{ "nothing", 0, true, true },
	{ "pagemap", PAGEMAP, true, true },
	{ "inotify", INOTIFY, true },
	{ "sockets", SOCKETS, true },
	{ "inotify-and-scan", INOTIFY | SCAN, true },
	{ "inotify-scan-and-populate", INOTIFY | SCAN | POPULATE, true },
	{ "inotify-and-pagemap", INOTIFY | PAGEMAP },
};

static unsigned int lacks;
static _Thread_local int calls;

static bool refuse(struct request *request, long *result)
{
	calls++;
	*result = -EINVAL;
	switch (request->nr) {
	case SYS_ioctl:
		return (lacks & SCAN) && (unsigned int)request->args[1] == PAGEMAP_SCAN_REQUEST;
	case SYS_madvise:
		return (lacks & POPULATE) && request->args[2] == POPULATE_READ;
	case SYS_openat:
		return (lacks & PAGEMAP) && strstr((char *)request->args[1], "pagemap");
	case SYS_inotify_init1:
		return lacks & INOTIFY;
	case SYS_socket:
		return lacks & SOCKETS;
	default:
		return false;
	}
}

static void check_file(struct mm_loopback *loopback, size_t len, int flags, bool cached)
{
	char path[] = "/dev/shm/memmon-test-XXXXXX", *p;
	int fd = mkstemp(path);

	cr_assert(zero(int, ftruncate(fd, (off_t)len)));
	p = memset(mmap(NULL, len, RW, flags, fd, 0), 1, len);
	cr_assert(eq(int, domain_caches(loopback, p, len, cached ? CACHE_TIMEOUT_MS : 0), cached));
	cr_assert(zero(int, unlink(path)));
	if (cached && !SANITIZED && !(lacks & SCAN)) {
		calls = 0;
		domain_key(loopback, p, len);
		cr_assert(eq(int, calls, 1));
	}
	cr_assert(zero(int, ftruncate(fd, (off_t)(len - PAGE)) | ftruncate(fd, (off_t)len)));
	memset(p, 2, len);
	cr_assert(domain_is_current(loopback, p, len));
}

ParameterizedTestParameters(files, without)
{
	for (size_t row = 0; row < MM_COUNT(kernels); row++)
		variant_add(NULL, row, kernels[row].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, files, without)
{
	static struct mm_loopback loopback;
	const struct kernel *kernel = &kernels[variant->row];

	need_hooks();
	lacks = kernel->lacks;
	intercept = refuse;
	domain_open(&loopback);
	check_file(&loopback, LEN, MAP_SHARED, kernel->caches_shared);
	check_file(&loopback, 1000 * PAGE, MAP_SHARED, kernel->caches_shared);
	check_file(&loopback, LEN, MAP_PRIVATE, kernel->caches_private);
}

/* The one call beside the program's own is the fstat() for the VMA cache. */
Test(files, a_mapping_that_is_never_registered_costs_one_call)
{
	static struct mm_loopback loopback;
	int fd = memfd_create("file", 0);

	need_hooks();
	need_no_sanitizer();
	cr_assert(zero(int, ftruncate(fd, (off_t)(1000 * PAGE))));
	domain_open(&loopback);
	domain_check_monitor(&loopback);
	intercept = refuse;
	for (int flags = MAP_SHARED; flags <= MAP_PRIVATE; flags++) {
		calls = 0;
		cr_assert(ne(ptr, mmap(NULL, 1000 * PAGE, RW, flags, fd, 0), MAP_FAILED));
		cr_assert(le(int, calls, 2));
	}
}
