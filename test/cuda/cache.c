// SPDX-License-Identifier: BSD-2-Clause
/* libfabric's cache drops a buffer that the stand-in driver frees, if the setting asks for that. */
#include <stdlib.h>

#include "gpu.h"
#include "process.h"
#include "rig.h"

static bool is_dropped(const char *mode, const char *symbol)
{
	static struct mm_loopback loopback;
	char *p;

	need_hooks();
	setenv("FI_MEMMON_CUDA", mode, 1);
	rig_open(&loopback);
	rig_check_monitor(&loopback);
	gpu_load(GPU_DRIVER);
	p = gpu_allocate();
	CHECK(rig_prime(&loopback, p, LEN, RIG_PATIENCE_MS));
	gpu_free(symbol, p);
	return rig_current(&loopback, p, LEN);
}

CASE(cache_drops_freed_host_memory)
{
	CHECK(is_dropped("on", "cuMemFreeHost"));
}

CASE(cache_drops_unmapped_memory)
{
	CHECK(is_dropped("patch", "cuMemUnmap"));
}

CASE(cache_keeps_it_without_the_setting)
{
	CHECK(!is_dropped("off", "cuMemFreeHost"));
}
