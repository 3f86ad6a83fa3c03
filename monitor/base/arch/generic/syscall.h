/* SPDX-License-Identifier: BSD-2-Clause */
/* For a CPU without a patcher: libc's syscall() carries no hook of ours there. */
#pragma once

#include <errno.h>
#include <unistd.h>

static inline long mm_syscall6(long nr, long a, long b, long c, long d, long e, long f)
{
	int saved = errno;
	long ret = syscall(nr, a, b, c, d, e, f);

	if (ret == -1)
		ret = -errno;
	errno = saved;
	return ret;
}
