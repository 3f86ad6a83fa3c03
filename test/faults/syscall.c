// SPDX-License-Identifier: BSD-2-Clause
/* Part of the plugin's test build: in the test program, this code would make it bypassing. */
#include "base/base.h"
#include "kernel.h"

long faulty_syscall(long nr, long a, long b, long c, long d, long e, long f);

static long perform(const struct request *request)
{
	const long *a = request->args;

	return mm_syscall6(request->nr, a[0], a[1], a[2], a[3], a[4], a[5]);
}

long faulty_syscall(long nr, long a, long b, long c, long d, long e, long f)
{
	struct request request = { nr, { a, b, c, d, e, f }, perform };
	long result;

	return intercepted(&request, &result) ? result : perform(&request);
}
