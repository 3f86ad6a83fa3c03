/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sources' ops tables, and the little else that a source offers to the others or to monitor/.
 */
#pragma once

#include "core/core.h"
#include "patch/patch.h"

#define MM_DECLARE_SOURCE(id, name) extern const struct mm_source mm_##name##_source;
MM_EACH_SOURCE(MM_DECLARE_SOURCE)

static inline bool mm_source_chosen(enum mm_cause source)
{
	return mm_settings()->sources & MM_SOURCE(source);
}

/* libc/ */

/* Whether one of the last few calls of madvise(MADV_DONTFORK) that hooks saw was in the range. */
bool mm_libc_saw_dontfork(struct mm_range range);

/* Whether loading this file would make a process bypassing, and if so, by doing what. */
bool mm_libc_file_bypasses(const char *path, char *what, size_t size);

/* cuda/memory.c; safe in a hook. */

/* Whoever maps a GPU's driver or device, or may have missed that, raises this. It is never 0. */
extern _Atomic unsigned long mm_gpu_version;

bool mm_gpu_is_driver(const char *path);

/* import.c: whether any runtime reports its releases. Every watch goes stale. */
void mm_import_set_running(bool any);

/* ucx.c: the events of UCX's patcher, libucm. The names are from ucm/api/ucm.h. */

#define MM_UCM_SUBSCRIBE "ucm_set_event_handler"
#define MM_UCM_VM_MAPPED (1 << 16)
#define MM_UCM_VM_UNMAPPED (1 << 17)
#define MM_UCM_MEM_TYPE_FREE (1 << 21)

/* Each of those events begins like this. */
struct mm_ucm_event {
	void *address;
	size_t size;
};

typedef void mm_ucm_handler(int type, struct mm_ucm_event *event, void *arg);

/* Both return false unless it is UCX that has patched this function, of libc or of the driver. */
bool mm_ucx_subscribe_libc(const struct mm_patch *patch, mm_ucm_handler *handler);
bool mm_ucx_subscribe_cuda(const struct mm_patch *patch, mm_ucm_handler *handler);
