// SPDX-License-Identifier: BSD-2-Clause
#include "probe.h"

#include <errno.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/syscall.h>

long mm_probe_anchor;

static _Atomic long arrived;
static _Atomic bool ucx_heard;
static jmp_buf escape;

bool mm_probe_answer(struct mm_call *call)
{
	arrived = call->number;
	if (call->number == SYS_brk)
		_longjmp(escape, 1);
	call->number = -EINVAL;
	return true;
}

void mm_probe_heard_by_ucx(void)
{
	ucx_heard = true;
}

bool mm_probe(uintptr_t function, long number, const long args[6])
{
	/* Variadic, as mremap() and syscall() are. */
	long (*call)(long, ...) = (long (*)(long, ...))function;

	arrived = -1;
	if (number == SYS_munmap)
		ucx_heard = false;
	call(args[0], args[1], args[2], args[3], args[4], args[5]);
	return arrived == number;
}

bool mm_probe_reached_ucx(void)
{
	return ucx_heard;
}

bool mm_probe_break(uintptr_t function)
{
	if (_setjmp(escape))
		return true;
	((int (*)(long))function)(MM_PROBE);
	return false;
}
