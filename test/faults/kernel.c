// SPDX-License-Identifier: BSD-2-Clause
#include "kernel.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

bool (*_Atomic intercept)(struct request *request, long *result);
_Atomic long allocations;

/* The test build is linked with these in place of libc's. */
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size);
void __wrap_free(void *p);
int faulty_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *),
			  void *arg);

bool intercepted(struct request *request, long *result)
{
	bool (*function)(struct request *, long *) = intercept;

	return function && function(request, result);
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

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
	long result;

	if (intercepted(&(struct request){ ALLOCATION }, &result))
		return NULL;
	allocations++;
	return aligned_alloc(alignment, size);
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
