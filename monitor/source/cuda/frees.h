/* SPDX-License-Identifier: BSD-2-Clause */
/* The driver's functions that free memory, and what each call of them releases. */
#pragma once

#include "patch/patch.h"

#define MM_CUDA_FORMS 14

struct mm_cuda_form {
	const char *symbol;
	/* How cuGetProcAddress() is asked for it. */
	const char *name;
	int version;
	mm_handler *handler;
	bool per_thread;
};

/* Newer forms come first, in case an older name leads to the same code. */
extern const struct mm_cuda_form mm_cuda_forms[MM_CUDA_FORMS];

/* Finds the functions that tell an allocation's size. Comes before any handler can run. */
void mm_cuda_frees_init(void *driver);

/* Reports a free. With `size` 0 the driver is asked, so the memory must still be there. */
void mm_cuda_release(uintptr_t address, size_t size);
