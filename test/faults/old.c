// SPDX-License-Identifier: BSD-2-Clause
/* Takes away each kernel feature that memmon uses, alone and as the kernels of clusters do. */
#include <stdlib.h>

#include "domain.h"
#include "kernel.h"
#include "process.h"
#include "source/userfaultfd/uffd_abi.h"

#define NR_CLOSE_RANGE 436

enum {
	USER_MODE_ONLY = 1 << 0,
	WRITE_PROTECT = 1 << 1,
	SHARED_WRITE_PROTECT = 1 << 2,
	EVENTS = 1 << 3,
	CONTINUE = 1 << 4,
	CLOSE_RANGE = 1 << 5,
	UNSHARE = 1 << 6,
	WIPEONFORK = 1 << 7,
	QUERY = 1 << 8,
	EVENT_COUNT = 1 << 9,
	LINUX_5_14 = SHARED_WRITE_PROTECT | QUERY | EVENT_COUNT,
	LINUX_5_10 = LINUX_5_14 | USER_MODE_ONLY | CONTINUE,
	LINUX_4_18 = LINUX_5_10 | WRITE_PROTECT | CLOSE_RANGE,
};

static const struct kernel {
	const char *name;
	unsigned int lacks;
	bool watches_private, watches_shared; /* with userfaultfd */
} kernels[] = {
	{ "user-mode-only", USER_MODE_ONLY, true, true },
	{ "write-protect", WRITE_PROTECT },
	{ "shared-write-protect", SHARED_WRITE_PROTECT, true },
	{ "events", EVENTS },
	{ "close_range", CLOSE_RANGE, true, true },
	{ "close_range-and-unshare", CLOSE_RANGE | UNSHARE },
	{ "wipeonfork", WIPEONFORK },
	{ "query", QUERY, true, true },
	{ "all-after-5.14", LINUX_5_14, true },
	{ "all-after-5.10", LINUX_5_10, true },
	{ "all-after-4.18", LINUX_4_18 },
};

static unsigned int lacks;
static char *shared;

static bool answer_api(struct request *request, long *result)
{
	struct uffdio_api *api = (void *)request->args[2];
	__u64 hidden = (lacks & WRITE_PROTECT ? UFFD_FEATURE_PAGEFAULT_FLAG_WP : 0) |
		       (lacks & SHARED_WRITE_PROTECT ? MM_UFFD_WP_HUGETLBFS_SHMEM : 0) |
		       (lacks & EVENTS ? UFFD_FEATURE_EVENT_UNMAP : 0) |
		       (lacks & CONTINUE ? MM_UFFD_MINOR_SHMEM : 0);

	*result = api->features & hidden ? -EINVAL : request->perform(request);
	api->features &= ~hidden;
	return true;
}

static bool answer_ioctl(struct request *request, long *result)
{
	const struct uffdio_register *wanted = (void *)request->args[2];

	switch ((unsigned int)request->args[1]) {
	case UFFDIO_API:
		return answer_api(request, result);
	case UFFDIO_REGISTER:
		cr_assert(eq(u64, wanted->mode, UFFDIO_REGISTER_MODE_WP));
		cr_assert(zero(uint, lacks & WRITE_PROTECT));
		return (lacks & SHARED_WRITE_PROTECT) && wanted->range.start == (uintptr_t)shared;
	case MM_UFFDIO_CONTINUE:
		return lacks & CONTINUE;
	case MM_UFFDIO_WRITEPROTECT:
		/* At its worst: the flag never shows an event in flight. */
		return lacks & EVENT_COUNT;
	default:
		return false;
	}
}

static bool be_old(struct request *request, long *result)
{
	*result = -EINVAL;
	switch (request->nr) {
	case SYS_userfaultfd:
		if ((lacks & USER_MODE_ONLY) && (request->args[0] & MM_UFFD_USER_MODE_ONLY))
			return true;
		/* Such a kernel lets any user in without the flag. */
		request->args[0] |= MM_UFFD_USER_MODE_ONLY;
		return false;
	case SYS_ioctl:
		return answer_ioctl(request, result);
	case SYS_madvise:
		return (lacks & WIPEONFORK) && request->args[2] == MADV_WIPEONFORK;
	case NR_CLOSE_RANGE:
		*result = -ENOSYS;
		return lacks & CLOSE_RANGE;
	case SYS_unshare:
		return lacks & UNSHARE;
	default:
		return false;
	}
}

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .bypassing = true },
	{ "userfaultfd", .bypassing = true },
};

ParameterizedTestParameters(old, without)
{
	for (size_t row = 0; row < MM_COUNT(kernels); row++)
		for (size_t i = 0; i < MM_COUNT(setups); i++)
			variant_add(&setups[i], row, kernels[row].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, old, without)
{
	static struct mm_loopback loopback;
	const struct kernel *kernel = &kernels[variant->row];
	const bool hooks = !strcmp(variant->sources, "auto");
	const bool plain = hooks && !variant->bypassing && !SANITIZED;
	char *p = fresh(LEN);

	need_userfaultfd_on_shared();
	if (hooks)
		need_hooks();
	variant_apply(variant);
	shared = mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	memset(shared, 1, LEN);
	lacks = kernel->lacks;
	if (lacks & QUERY)
		forbid_procmap_query();
	intercept = be_old;
	capture_stderr();
	domain_open(&loopback);

	cr_assert(
		eq(int, domain_caches(&loopback, p, LEN, 20), (plain || kernel->watches_private)));
	if (variant->bypassing && kernel->watches_private)
		discard_inline(p, LEN);
	else
		replace(p, LEN);
	cr_assert(domain_is_current(&loopback, p, LEN));

	cr_assert(eq(int, domain_caches(&loopback, shared, LEN, 20),
		     (plain || kernel->watches_shared)));
	replace(shared, LEN);
	cr_assert(domain_is_current(&loopback, shared, LEN));
	if (kernel->watches_private)
		variant_check_kind(variant);
	/* There is a warning exactly when the sources that work do not suffice. */
	cr_assert(eq(int, *captured_stderr() == '\0',
		     (plain || (hooks ? kernel->watches_shared : kernel->watches_private))));
}

static _Atomic long slept;

static bool keep_events_coming(struct request *request, long *result)
{
	const struct timespec *timeout = (void *)request->args[3];

	cr_assert(ne(long, request->nr, SYS_sched_yield));
	if (request->nr == SYS_futex && timeout && syscall(SYS_gettid) == getpid())
		slept += timeout->tv_nsec;
	*result = -EAGAIN;
	return request->nr == SYS_ioctl && (unsigned int)request->args[1] == MM_UFFDIO_WRITEPROTECT;
}

/* As beside a thread that makes one inline call after the other. */
Test(busy, a_hit_gives_up_on_endless_events)
{
	static struct mm_loopback loopback;
	uint64_t key;
	char *p;

	need_userfaultfd_on_shared();
	make_bypassing();
	domain_open(&loopback);
	p = domain_cached_buffer(&loopback);
	key = domain_key(&loopback, p, LEN);
	intercept = keep_events_coming;
	cr_assert(ne(u64, domain_key(&loopback, p, LEN), key));
	intercept = NULL;
	cr_assert(le(long, slept, MM_MILLISECOND));
	domain_check_monitor(&loopback);
}
