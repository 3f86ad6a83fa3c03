/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The CUDA source's own header. Each file calls only those listed before it, and source.c has the
 * ops table. All but frees.c's handlers run under the control lock, which protects their state.
 */
#pragma once

#include "source/source.h"

/* memory.c: which memory is a GPU's. */

#define MM_CUDA_LIBRARY "libcuda.so"

/* The source's admit(). It sets the source's bit in watches of device memory, and in no other. */
enum mm_reason mm_cuda_admit(struct mm_request *request);

/* Whether the CPU cannot read the page, as with device memory. Makes one system call. */
bool mm_cuda_no_access(uintptr_t address);

/* frees.c: the driver's functions that free memory, and what each call of them releases. */

#define MM_CUDA_FORMS 14

/* One version of such a function. */
struct mm_cuda_form {
	const char *symbol;
	const char *name; /* for cuGetProcAddress(), like `version` and `per_thread` */
	int version;
	mm_handler *handler;
	bool per_thread;
};

/* Newer forms come first, in case an older symbol leads to the same code. */
extern const struct mm_cuda_form mm_cuda_forms[MM_CUDA_FORMS];

/* Finds the driver's functions that tell an allocation's size. Call it before patching. */
void mm_cuda_frees_init(const struct dl_phdr_info *driver);

/* Reports a free. With `size` 0 the driver is asked, so the memory must still be allocated. */
void mm_cuda_release(uintptr_t address, size_t size);

/* driver.c: the driver that the program has loaded, and every address at which it frees. */

#define MM_CUDA_MAX_ENTRIES (3 * MM_CUDA_FORMS)

struct mm_cuda_entry {
	const struct mm_cuda_form *form;
	void *address;
	size_t size; /* 0 unless a symbol gives it */
	struct mm_patch patch;
	const char *why; /* why its calls are not seen; or NULL */
};

extern struct mm_cuda_driver {
	bool found; /* and kept loaded, since each hit reads the patched code */
	bool pending; /* the loader is busy, so the next miss looks again */
	void *exported[MM_CUDA_FORMS];
	size_t count;
	struct mm_cuda_entry entries[MM_CUDA_MAX_ENTRIES]; /* no address twice */
} mm_cuda_driver;

/* Fills in mm_cuda_driver, once. Returns NULL, or why patching it would not see every free. */
const char *mm_cuda_driver_find(void);
extern const char mm_cuda_not_loaded[]; /* one of those reasons */

/* patches.c, or none.c in a build without the patcher. */

/*
 * Patches the driver and publishes the source's state, if the loaded objects have changed or
 * `anew`. Returns whether its frees are seen.
 */
bool mm_cuda_patch(bool anew);
