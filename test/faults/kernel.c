// SPDX-License-Identifier: BSD-2-Clause
#include "kernel.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* The real one. */
#include "base/base.h"

bool (*_Atomic intercept)(struct request *request, long *result);
_Atomic long allocations;

/* The test build is linked with these in place of libc's. */
long faulty_syscall(long nr, long a, long b, long c, long d, long e, long f);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void __wrap_free(void *p);
int faulty_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *),
			  void *arg);

long real_syscall(const struct request *request)
{
	const long *a = request->args;

	return mm_syscall6(request->nr, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static bool intercepted(struct request *request, long *result)
{
	bool (*function)(struct request *, long *) = intercept;

	return function && function(request, result);
}

long faulty_syscall(long nr, long a, long b, long c, long d, long e, long f)
{
	struct request request = { nr, { a, b, c, d, e, f } };
	long result;

	return intercepted(&request, &result) ? result : real_syscall(&request);
}

void *__wrap_calloc(size_t count, size_t size)
{
	long result;

	if (intercepted(&(struct request){ ALLOCATION }, &result))
		return NULL;
	allocations++;
	return calloc(count, size);
}

void *__wrap_malloc(size_t size)
{
	return __wrap_calloc(1, size);
}

void __wrap_free(void *p)
{
	allocations -= !!p;
	free(p);
}

int faulty_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *),
			  void *arg)
{
	long result;

	if (intercepted(&(struct request){ NEW_THREAD }, &result))
		return EAGAIN;
	return pthread_create(thread, attr, run, arg);
}
