/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the driver that the program has loaded, and every address at which it frees memory. */
#pragma once

#include "frees.h"

#define MM_CUDA_MAX_ENTRIES (3 * MM_CUDA_FORMS)

struct mm_cuda_entry {
	const struct mm_cuda_form *form;
	void *address;
	struct mm_patch patch;
	const char *why; /* its calls are not seen */
};

struct mm_cuda_driver {
	void *handle; /* never closed: each hit reads the driver's code */
	void *exported[MM_CUDA_FORMS];
	size_t count;
	struct mm_cuda_entry entries[MM_CUDA_MAX_ENTRIES]; /* no address twice */
};

extern struct mm_cuda_driver mm_cuda_driver;

/* Under the control lock. Fills the above in once. Returns NULL, or why it cannot be relied on. */
const char *mm_cuda_driver_find(void);
