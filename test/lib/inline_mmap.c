// SPDX-License-Identifier: BSD-2-Clause
/* Part of the tests' copy of libmemmon-inline.so, whose own entry takes three arguments only. */
#include "base/base.h"

long inline_mmap(void *addr, size_t len, int protection, int flags, int fd);

long inline_mmap(void *addr, size_t len, int protection, int flags, int fd)
{
	return mm_syscall(SYS_mmap, addr, len, protection, flags, fd);
}
