/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The CUDA source's own header. Each file calls only those listed before it, and source.c has the
 * ops table. All but frees.c's handlers run under the control lock, which protects their state.
 */
#pragma once

#include "source/source.h"

/* objects.c: the objects that the program has loaded. */

/* Changes whenever one is loaded or unloaded, and is never 0. */
unsigned long long mm_cuda_load_count(void);

/* Whether the file name of one starts with `prefix`. */
bool mm_cuda_is_loaded(const char *prefix);

/*
 * Visits each whose file name starts with `prefix`, once it is fully loaded. The handle keeps it
 * loaded during the visit. Loads nothing. Returns 0 or -ENOMEM.
 */
int mm_cuda_each_object(const char *prefix, void (*visit)(void *handle, const char *path));

/* memory.c: which memory is a GPU's. */

#define MM_CUDA_LIBRARY "libcuda.so"

/* Looks for the GPU drivers of all vendors. Call it when mm_cuda_load_count() has changed. */
void mm_cuda_find_vendors(void);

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
void mm_cuda_frees_init(void *driver);

/* Reports a free. With `size` 0 the driver is asked, so the memory must still be allocated. */
void mm_cuda_release(uintptr_t address, size_t size);

/* driver.c: the driver that the program has loaded, and every address at which it frees. */

#define MM_CUDA_MAX_ENTRIES (3 * MM_CUDA_FORMS)

struct mm_cuda_entry {
	const struct mm_cuda_form *form;
	void *address;
	struct mm_patch patch;
	const char *why; /* why its calls are not seen; or NULL */
};

extern struct mm_cuda_driver {
	void *handle; /* never closed, since each hit reads the patched code */
	void *exported[MM_CUDA_FORMS];
	size_t count;
	struct mm_cuda_entry entries[MM_CUDA_MAX_ENTRIES]; /* no address twice */
} mm_cuda_driver;

/* Fills in mm_cuda_driver, once. Returns NULL, or why patching it would not see every free. */
const char *mm_cuda_driver_find(void);

/* rebind.c: the fallback for a function that cannot be patched. */

/*
 * Points the GOT entries of the forms whose bits are set at memmon, in every loaded object.
 * Returns how many entries it changed, or a negative errno.
 */
int mm_cuda_rebind(uint32_t forms);

/* patches.c, or none.c in a build without the patcher. */

/* Patches the driver and publishes the source's state. Returns whether its frees are seen. */
bool mm_cuda_patch(enum mm_cuda_mode mode, bool patches_changed);
