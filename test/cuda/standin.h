/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for NVIDIA's driver, for machines without a GPU. Its memory is host memory that it
 * never unmaps, so only the CUDA source can see a free.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define STANDIN_VERSION 12040
#define STANDIN_INVALID_VALUE 1

/* Every function that frees can be called like this. Only cuMemUnmap() heeds the size. */
typedef int standin_free(void *address, size_t size);
typedef int standin_get_address(const char *name, void **address, int version, uint64_t flags);

/* Exported as `standin`. */
struct standin {
	struct {
		char *start;
		size_t size;
	} allocation; /* the one that it knows */
	unsigned int frees; /* calls that have reached it */
	void (*freeing)(void); /* runs where the memory would go */
	_Bool hides_attributes, hides_range;
};
