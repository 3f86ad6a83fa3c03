// SPDX-License-Identifier: BSD-2-Clause
/* A verbs domain that is opened before MPI_Init() goes on caching, safely, after MPI_Finalize(). */
#include <mpi.h>
#include <stdlib.h>

#include "domain.h"
#include "patchers.h"
#include "process.h"

static void check_across(struct mm_loopback *loopback, int (*step)(void))
{
	char *p = domain_cached_buffer(loopback);

	cr_assert(eq(int, step(), MPI_SUCCESS));
	replace(p, LEN);
	cr_assert(domain_is_current(loopback, p, LEN));
	domain_check_monitor(loopback);
}

static int init(void)
{
	return MPI_Init(NULL, NULL);
}

static void live_through(const char *sources)
{
	static struct mm_loopback loopback;
	unsigned char ours[16];

	setenv("FI_MEMMON_SOURCES", sources, 1);
	setenv("FI_UNIVERSE_SIZE", "4", 1);
	setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
	setenv("OMPI_MCA_btl", "self", 1);
	setenv("OMPI_MCA_pml", "cm", 1);
	setenv("OMPI_MCA_mtl", "ofi", 1);
	setenv("OMPI_MCA_mtl_ofi_provider_include", "verbs", 1);
	domain_open(&loopback);
	memcpy(ours, libc_code("munmap"), sizeof(ours));
	check_across(&loopback, init);
	cr_assert(ne(int, memcmp(ours, libc_code("munmap"), sizeof(ours)), 0));
	check_across(&loopback, MPI_Finalize);
}

Test(around, with_every_source)
{
	live_through("auto");
}

Test(around, with_hooks_alone)
{
	need_hooks();
	live_through("memhooks,import");
}
