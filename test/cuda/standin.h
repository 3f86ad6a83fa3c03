/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for NVIDIA's driver, for machines without a GPU. It maps memory as driver 580 does:
 *
 *   device            anonymous and PROT_NONE; a free changes no mapping, and the address comes
 * back pinned host       anonymous and shared; a free unmaps it, except from the pool of small ones
 *   write-combined    /dev/nvidiactl
 *   managed           /dev/nvidia-uvm
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STANDIN_VERSION 12040
/* The size of device allocations, and the largest one in the pool of pinned memory. */
#define STANDIN_PAGES 16

/* From cuda.h. */
#define CUDA_ERROR_INVALID_VALUE 1
#define CU_MEMHOSTALLOC_WRITECOMBINED 4
#define CU_MEM_ATTACH_GLOBAL 1

/* Every function that frees can be called like this. Only cuMemUnmap() heeds the size. */
typedef int standin_free(void *address, size_t size);
typedef int standin_get_address(const char *name, void **address, int version, uint64_t flags);

/* Exported as `standin`. */
struct standin {
	unsigned int frees; /* calls that have reached it */
	void (*freeing)(void); /* runs where the memory would go */
	bool hides_attributes, hides_range;
};
