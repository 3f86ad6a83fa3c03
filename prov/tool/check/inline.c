// SPDX-License-Identifier: BSD-2-Clause
/*
 * libmemmon-inline.so holds one system call instruction. A process that loads it is bypassing, so
 * the instruction is kept out of programs that must also run as plain processes.
 */
#include "base/base.h"

__attribute__((visibility("default"))) long mm_inline_entry(long nr, long a, long b, long c);

long mm_inline_entry(long nr, long a, long b, long c)
{
	return mm_syscall(nr, a, b, c);
}
