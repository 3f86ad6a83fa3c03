// SPDX-License-Identifier: BSD-2-Clause
/* The policy. Memory is cached only if the sources see each way in which it can lose its pages. */
#include "base/base.h"

#define HOOKS MM_SOURCE(MM_BY_MEMHOOKS)
#define KERNEL MM_SOURCE(MM_BY_USERFAULTFD)
#define IMPORT MM_SOURCE(MM_BY_IMPORT)
#define CUDA MM_SOURCE(MM_BY_CUDA)
#define FILES MM_SOURCE(MM_BY_FILES)

/* userfaultfd takes these from Linux 5.19, unless they are also of the next group. */
#define SHMEM_OR_HUGE (MM_SHARED | MM_HUGE | MM_FILE)
#define STATIC_DATA (MM_PROGRAM_DATA | MM_LIBRARY_DATA)
/* Linux 6.7 would take these with UFFD_FEATURE_WP_ASYNC, but unregistering them can crash 6.12. */
#define NEVER_REGISTERED (MM_SEGMENT | MM_NVIDIA | MM_ON_DISK | MM_ON_OTHER | MM_NOT_REGULAR)

const struct mm_named_kind mm_named_kinds[] = {
	{ "heap, stack, zeroed data", MM_PRIVATE },
	{ "initialised static data", MM_PROGRAM_DATA },
	{ "anonymous huge pages", MM_HUGE },
	{ "shared anonymous memory", MM_SHARED | MM_REACHABLE },
	{ "forked shared huge pages", MM_HUGE | MM_REACHABLE },
	{ "System V segments", MM_SEGMENT },
	{ "tmpfs, memfd, hugetlbfs", MM_FILE },
	{ "local disk, private", MM_FILE | MM_ON_DISK },
	{ "local disk, shared", MM_FILE | MM_ON_DISK | MM_WRITTEN_BACK },
	{ "NFS, Lustre, overlayfs", MM_FILE | MM_ON_OTHER },
	{ "devices", MM_FILE | MM_NOT_REGULAR },
	{ "CUDA's managed memory", MM_NVIDIA | MM_MANAGED },
	{ NULL },
};

/* The hooks are all that a plain process needs, and all that a user wants who rules out the rest.
 */
static bool hooks_suffice(const struct mm_coverage *coverage)
{
	return coverage->hooks && (coverage->plain || !(coverage->allowed & KERNEL));
}

/* Why nothing in the process can be watched. */
static enum mm_reason check_process(const struct mm_coverage *coverage)
{
	if (coverage->bad_setting)
		return MM_BAD_SETTING;
	if (hooks_suffice(coverage))
		return MM_ACCEPTED;
	if (coverage->hooks && coverage->scanning)
		return MM_TRY_AGAIN;
	if (coverage->hooks && !coverage->userfaultfd)
		return coverage->without_userfaultfd;
	if (coverage->userfaultfd)
		return coverage->unseen_calls & MM_CALLS_UNSEEN ? MM_INLINE_CALL : MM_ACCEPTED;
	/* A runtime reports only what its own monitor sees, so the user must have chosen that. */
	return coverage->importers && (~coverage->allowed & (HOOKS | KERNEL)) ? MM_ACCEPTED
									      : MM_NO_SOURCE;
}

/* Why the pages can be lost with no call of this process that a source could see. */
static enum mm_reason check_memory(const struct mm_coverage *coverage, unsigned int kind)
{
	if (kind & MM_MANAGED)
		return MM_MANAGED_MEMORY;
	/* Valgrind unmaps the program's heap by itself. It is the memory that is executable. */
	if ((kind & MM_EXECUTABLE) && coverage->valgrind)
		return MM_VALGRIND_HEAP;
	if ((kind & MM_FILE) && coverage->files == MM_FILES_NONE)
		return MM_FILE_BACKED;
	/* Writeback cleans a pinned page, and a device's later writes to it never reach the file.
	 */
	if (kind & MM_WRITTEN_BACK)
		return MM_WRITEBACK;
	if (coverage->files == MM_FILES_ALL)
		return MM_ACCEPTED;
	if ((kind & MM_NVIDIA) && !coverage->cuda)
		return MM_GPU_MEMORY;
	if (kind & MM_NOT_REGULAR)
		return MM_DEVICE;
	if (kind & MM_ON_OTHER)
		return MM_FILE_SYSTEM;
	/* Others can attach a segment, and an alias of it would count in the program's shm_nattch.
	 */
	if (kind & MM_SEGMENT)
		return MM_SYSTEM_V;
	/* Anonymous huge pages have no handle for inotify, and mremap() makes no alias of them. */
	return (kind & MM_HUGE) && (kind & MM_REACHABLE) ? MM_NO_HANDLE : MM_ACCEPTED;
}

static bool kernel_takes(const struct mm_coverage *coverage, unsigned int kind)
{
	/* Of static data it takes only the part in .bss. */
	if (kind & STATIC_DATA)
		return coverage->userfaultfd &&
		       (kind & ~(unsigned int)(STATIC_DATA | MM_EXECUTABLE)) == MM_PRIVATE;
	return coverage->userfaultfd && !(kind & NEVER_REGISTERED) &&
	       (coverage->userfaultfd_shared || !(kind & SHMEM_OR_HUGE));
}

/* Why the process's own calls can release the pages unseen. */
static enum mm_reason check_calls(const struct mm_coverage *coverage, unsigned int kind)
{
	/* Hooks that were wanted and have failed leave libc's own calls unseen. */
	bool rearranges = (coverage->unseen_calls & MM_CALLS_REMAP_FILE_PAGES) ||
			  (!coverage->hooks && (coverage->allowed & HOOKS));

	/* Only the driver unmaps its devices. */
	if (kind == MM_NVIDIA && coverage->cuda)
		return MM_ACCEPTED;
	if ((kind & MM_LIBRARY_DATA) && !coverage->loader)
		return MM_LOADER;
	if (hooks_suffice(coverage) || !coverage->userfaultfd)
		return MM_ACCEPTED;
	if ((kind & STATIC_DATA) && !coverage->hooks)
		return MM_KERNEL_REFUSED;
	/* Left to the hooks: allocators and runtimes release only what they have mapped. */
	if (!(kind & ~(unsigned int)(STATIC_DATA | MM_EXECUTABLE)))
		return MM_ACCEPTED;
	if (!kernel_takes(coverage, kind))
		return MM_KERNEL_REFUSED;
	/* remap_file_pages() replaces shared pages with no event. */
	return rearranges && (kind & (MM_SHARED | MM_FILE)) ? MM_INLINE_CALL : MM_ACCEPTED;
}

static unsigned int sources_for(const struct mm_coverage *coverage, unsigned int kind)
{
	return (coverage->hooks ? HOOKS : 0) | (coverage->importers ? IMPORT : 0) |
	       (kernel_takes(coverage, kind) ? KERNEL : 0) |
	       ((kind & MM_NVIDIA) && coverage->cuda ? CUDA : 0) |
	       (kind & (MM_FILE | MM_REACHABLE) ? FILES : 0);
}

struct mm_decision mm_policy(const struct mm_coverage *coverage, unsigned int kind)
{
	enum mm_reason reason = check_process(coverage);

	if (reason == MM_ACCEPTED && kind != MM_PRIVATE)
		reason = check_memory(coverage, kind);
	if (reason == MM_ACCEPTED && kind != MM_PRIVATE)
		reason = check_calls(coverage, kind);
	if (reason != MM_ACCEPTED)
		return (struct mm_decision){ reason };
	return (struct mm_decision){ reason, (uint8_t)sources_for(coverage, kind),
				     !coverage->hooks ||
					     (!coverage->plain && !coverage->userfaultfd) };
}

struct mm_decision mm_policy_of(const struct mm_stats *stats, unsigned int kind)
{
	struct mm_coverage coverage = stats->coverage;

	/* The scan may have found more since the last miss; the next one would start userfaultfd.
	 */
	coverage.plain = coverage.hooks && stats->process == MM_PLAIN;
	coverage.scanning = stats->process == MM_SCANNING;
	if (!coverage.plain && stats->sources[MM_BY_USERFAULTFD].status == MM_NOT_NEEDED)
		coverage.userfaultfd = true;
	return mm_policy(&coverage, kind);
}
