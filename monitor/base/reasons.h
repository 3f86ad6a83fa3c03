/* SPDX-License-Identifier: BSD-2-Clause */
/* The reasons to decline a range. */
#pragma once

/* Why a range was not watched. mm_reason_name() gives the name that reports use. */
enum mm_reason {
	MM_NO_SOURCE,
	MM_BAD_SETTING,
	MM_UNMAPPED,
	MM_FILE_BACKED,
	MM_SYSTEM_V, /* another process can discard its pages */
	MM_LOADER, /* the loader unmaps it past every hook */
	MM_VALGRIND_HEAP,
	MM_KERNEL_REFUSED, /* userfaultfd cannot take this kind of memory */
	MM_OTHER_USERFAULTFD,
	MM_MAP_COUNT, /* too close to vm.max_map_count */
	MM_NO_RESOURCES, /* memory, descriptors or /proc */
	MM_TRY_AGAIN, /* for now: a fork, a flush or the scan is under way, or a page is missing */
	MM_IMPORTER_REFUSED,
	MM_FILE_SYSTEM, /* a network, FUSE or unknown file system */
	MM_DEVICE, /* the mapping of a device */
	MM_NO_HANDLE, /* neither a path nor a descriptor leads to the file */
	MM_FILE_LIMIT, /* memmon's share of inotify or of mappings is used up */
	MM_GPU_MEMORY, /* and no running source sees its free */
	MM_MANAGED_MEMORY, /* CUDA moves its pages without a call */
	MM_HMM, /* it needs userfaultfd, which NVIDIA's HMM does not tolerate */
	MM_INLINE_CALL, /* code past libc can release it, and userfaultfd is missing or blind to
			   that */
	MM_WRITEBACK, /* a shared mapping of a file that is not in memory */
	MM_REASONS,
	MM_ACCEPTED = MM_REASONS,
};

static inline const char *mm_reason_name(enum mm_reason reason)
{
	static const char *const names[MM_REASONS] = {
		[MM_NO_SOURCE] = "no_source",
		[MM_BAD_SETTING] = "bad_setting",
		[MM_UNMAPPED] = "unmapped",
		[MM_FILE_BACKED] = "file_backed",
		[MM_SYSTEM_V] = "system_v",
		[MM_LOADER] = "library_data",
		[MM_VALGRIND_HEAP] = "valgrind_heap",
		[MM_KERNEL_REFUSED] = "kernel_refused",
		[MM_OTHER_USERFAULTFD] = "other_userfaultfd",
		[MM_MAP_COUNT] = "map_count",
		[MM_NO_RESOURCES] = "no_resources",
		[MM_TRY_AGAIN] = "settling",
		[MM_IMPORTER_REFUSED] = "importer_refused",
		[MM_FILE_SYSTEM] = "file_system",
		[MM_DEVICE] = "device",
		[MM_NO_HANDLE] = "no_handle",
		[MM_FILE_LIMIT] = "file_limit",
		[MM_GPU_MEMORY] = "gpu_memory",
		[MM_MANAGED_MEMORY] = "managed_memory",
		[MM_HMM] = "hmm",
		[MM_INLINE_CALL] = "inline_call",
		[MM_WRITEBACK] = "writeback",
	};

	return reason < MM_REASONS ? names[reason] : "unknown";
}
