// SPDX-License-Identifier: BSD-2-Clause
/* syscall() is no cancellation point, and no sanitizer checks its addresses. */
#include "provider.h"

bool mm_peek_open(struct mm_peek *peek)
{
	return !syscall(SYS_pipe2, peek->ends, O_CLOEXEC | O_NONBLOCK);
}

void mm_peek_close(struct mm_peek *peek)
{
	syscall(SYS_close, peek->ends[0]);
	syscall(SYS_close, peek->ends[1]);
}

bool mm_peek(struct mm_peek *peek, void *to, const void *from)
{
	long written;

	mm_tools_probing(true);
	written = syscall(SYS_write, peek->ends[1], from, sizeof(void *));
	mm_tools_probing(false);
	/* What was written is read in any case, or it would be taken for the next word. */
	return written > 0 &&
	       syscall(SYS_read, peek->ends[0], to, sizeof(void *)) == sizeof(void *);
}
