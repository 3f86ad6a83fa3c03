// SPDX-License-Identifier: BSD-2-Clause
/* What libfabric's cache does with the stand-in driver's memory. */
#include <stdlib.h>

#include "domain.h"
#include "gpu.h"
#include "process.h"

static struct mm_loopback loopback;

static void begin(const char *mode)
{
	need_hooks();
	setenv("FI_MEMMON_CUDA", mode, 1);
	domain_open(&loopback);
	domain_check_monitor(&loopback);
	gpu_load(GPU_DRIVER);
}

static bool is_dropped(char *p, const char *symbol)
{
	cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
	gpu_free(symbol, p);
	return domain_is_current(&loopback, p, LEN);
}

Test(cache, drops_freed_host_memory)
{
	begin("on");
	cr_assert(is_dropped(gpu_allocate_host(), "cuMemFreeHost"));
}

Test(cache, drops_unmapped_memory)
{
	begin("patch");
	cr_assert(is_dropped(gpu_allocate(), "cuMemUnmap"));
}

/* The pool keeps the same pages, so the registration stays right. */
Test(cache, keeps_pooled_host_memory_without_the_setting)
{
	begin("off");
	cr_assert(not(is_dropped(gpu_allocate_host(), "cuMemFreeHost")));
}

Test(cache, never_hits_on_device_memory_without_the_setting)
{
	char *p;

	begin("off");
	p = gpu_allocate();
	cr_assert(not(domain_caches(&loopback, p, LEN, 0)));
	gpu_free("cuMemFree_v2", p);
	cr_assert(eq(ptr, gpu_allocate(), p));
	cr_assert(domain_is_current(&loopback, p, LEN));
	domain_check_monitor(&loopback);
}
