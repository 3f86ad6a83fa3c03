// SPDX-License-Identifier: BSD-2-Clause
/* Finds the file behind a mapping and its file system, by its name or through a descriptor. */
#include <dirent.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "files.h"

#define MEMFD_PREFIX "/memfd:"

/* Only this kernel changes their files. The last four are missing from some headers. */
static const uint32_t local_file_systems[] = {
	TMPFS_MAGIC,
	RAMFS_MAGIC,
	HUGETLBFS_MAGIC,
	EXT4_SUPER_MAGIC,
	BTRFS_SUPER_MAGIC,
	F2FS_SUPER_MAGIC,
	OVERLAYFS_SUPER_MAGIC,
	SQUASHFS_MAGIC,
	0x58465342 /* XFS */,
	0x2fc12fc1 /* ZFS */,
	0xca451a4e /* bcachefs */,
	0xe0f5e1e2 /* EROFS */,
};

/* The last files that were not local. Asking again would cost their server a request each time. */
static struct {
	_Atomic uint64_t device, inode;
} remote[16];
static _Atomic unsigned int remote_count;

/* Of the mapping that mm_file_identify() was given last. Under the control lock. */
static char name[PATH_MAX];

struct mm_name mm_name_numbered(const char *prefix, uint64_t number)
{
	struct mm_name result = { "" };
	size_t len = strlen(prefix), end = len + 1;

	memcpy(result.text, prefix, len);
	for (uint64_t rest = number; rest >= 10; rest /= 10)
		end++;
	for (; end > len; number /= 10)
		result.text[--end] = (char)('0' + number % 10);
	return result;
}

static bool is_remote(const struct mm_file *file, bool any_inode)
{
	for (size_t i = 0; i < MM_COUNT(remote); i++)
		if (remote[i].device == file->device &&
		    (any_inode || remote[i].inode == file->inode))
			return true;
	return false;
}

static enum mm_reason note_remote(const struct mm_file *file, enum mm_reason reason)
{
	if (reason == MM_FILE_SYSTEM) {
		size_t i = remote_count++ % MM_COUNT(remote);

		remote[i].device = file->device;
		remote[i].inode = file->inode;
	}
	return reason;
}

static int open_handle(const char *path, int flags)
{
	long fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC | flags);

	return fd < 0 ? -1 : (int)fd;
}

void mm_file_close(struct mm_file *file)
{
	if (file->handle >= 0)
		mm_syscall(SYS_close, file->handle);
	file->handle = -1;
}

static bool is_memfd(const char *path)
{
	return !strncmp(path, MEMFD_PREFIX, strlen(MEMFD_PREFIX));
}

/* Fills in what the handle's file system means for the file, and judges it. */
static enum mm_reason read_file_system(struct mm_file *file)
{
	struct statfs about = { 0 };
	uint32_t type;

	if (mm_syscall(SYS_fstatfs, file->handle, &about))
		return MM_NO_RESOURCES;
	type = (uint32_t)about.f_type;
	file->huge = type == HUGETLBFS_MAGIC;
	file->overlay = type == OVERLAYFS_SUPER_MAGIC;
	file->subvolume = file->overlay || type == BTRFS_SUPER_MAGIC;
	for (size_t i = 0; i < MM_COUNT(local_file_systems); i++)
		if (type == local_file_systems[i])
			return MM_ACCEPTED;
	return MM_FILE_SYSTEM;
}

/*
 * Opens the mapped file or, with O_DIRECTORY, a folder in its file system, and judges that. Returns
 * MM_NO_HANDLE, and changes nothing, if the path leads elsewhere.
 */
static enum mm_reason try_path(struct mm_file *file, const char *path, int flags)
{
	struct mm_file found = *file;
	bool folder = flags & O_DIRECTORY, same = false;
	enum mm_reason reason = MM_NO_HANDLE;
	struct stat st = { 0 };

	found.handle = open_handle(path, flags);
	if (found.handle >= 0 && !mm_syscall(SYS_fstat, found.handle, &st) &&
	    (folder || st.st_ino == file->inode)) {
		reason = read_file_system(&found);
		/* The kernel's own files, such as "/[aio]", only seem to lie in the root folder. */
		same = st.st_dev == file->device || (found.subvolume && path[1]);
	}
	if (folder || !same)
		mm_file_close(&found);
	if (!same)
		return MM_NO_HANDLE;
	found.unlinked = folder || !st.st_nlink;
	*file = found;
	if (!folder && !S_ISREG(st.st_mode))
		return MM_DEVICE;
	return note_remote(file, reason);
}

/* Judges an unlinked file by the nearest folder above it that is still there. */
static enum mm_reason try_folders(struct mm_file *file)
{
	static char folder[PATH_MAX];

	memcpy(folder, name, strlen(name) + 1);
	while (folder[1]) {
		char *slash = strrchr(folder, '/');

		slash[slash == folder] = '\0';
		if (!mm_syscall(SYS_faccessat, AT_FDCWD, folder, F_OK))
			return try_path(file, folder, O_DIRECTORY);
	}
	return MM_NO_HANDLE;
}

/* Compares names first, since fstat() can wait for a server. */
static enum mm_reason try_descriptor(struct mm_file *file, int folder, const char *number)
{
	static char target[PATH_MAX];
	long len = mm_syscall(SYS_readlinkat, folder, number, target, sizeof(target));
	char link[64];

	mm_tools_defined(target, sizeof(target));
	if (len != (long)strlen(name) || memcmp(target, name, (size_t)len) != 0)
		return MM_NO_HANDLE;
	snprintf(link, sizeof(link), MM_FD_FOLDER "/%.16s", number);
	return try_path(file, link, 0);
}

static enum mm_reason try_descriptors(struct mm_file *file)
{
	long folder = mm_syscall(SYS_openat, AT_FDCWD, MM_FD_FOLDER, O_DIRECTORY | O_CLOEXEC), len;
	static alignas(struct dirent64) char entries[4096];
	enum mm_reason reason = MM_NO_HANDLE;

	if (folder < 0)
		return reason;
	while (reason == MM_NO_HANDLE &&
	       (len = mm_syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < len && reason == MM_NO_HANDLE;) {
			const struct dirent64 *entry = (void *)(entries + at);

			reason = try_descriptor(file, (int)folder, entry->d_name);
			at += entry->d_reclen;
		}
	}
	mm_syscall(SYS_close, folder);
	return reason;
}

/* Only a process with CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE may follow a link in map_files. */
static enum mm_reason search(const struct mm_mapping *mapping, struct mm_file *file)
{
	enum mm_reason reason;
	char link[64];

	snprintf(link, sizeof(link), "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR,
		 mapping->range.start, mapping->range.end);
	reason = try_path(file, link, 0);
	return reason == MM_NO_HANDLE ? try_descriptors(file) : reason;
}

bool mm_file_search(const struct mm_mapping *mapping, struct mm_file *file)
{
	return search(mapping, file) == MM_ACCEPTED;
}

enum mm_reason mm_file_identify(const struct mm_mapping *mapping, struct mm_file *file)
{
	enum mm_reason reason;

	*file = (struct mm_file){ .handle = -1,
				  .device = makedev(mapping->device_major, mapping->device_minor),
				  .inode = mapping->inode,
				  .origin = mapping->range.start - mapping->offset,
				  .shared = mapping->shared };
	if (is_remote(file, false))
		return MM_FILE_SYSTEM;
	if (!mm_vma_path(mapping->range, name, sizeof(name)))
		return MM_NO_HANDLE;
	/* Such as "anon_inode:[io_uring]". */
	if (name[0] != '/')
		return MM_DEVICE;
	if (is_memfd(name)) {
		file->memfd = file->unlinked = true;
		file->huge = mapping->page_size > mm_page_size;
		return MM_ACCEPTED;
	}
	reason = try_path(file, name, O_NOFOLLOW);
	if (reason == MM_NO_HANDLE)
		reason = try_folders(file);
	return reason == MM_NO_HANDLE ? search(mapping, file) : reason;
}

bool mm_file_of_new_mapping(const struct mm_new_mapping *mapping, struct mm_file *file)
{
	struct mm_name link = mm_name_numbered(MM_FD_FOLDER "/", (uint64_t)mapping->fd);
	char start[sizeof(MEMFD_PREFIX)] = "";
	struct stat st = { 0 };

	*file = (struct mm_file){ .handle = open_handle(link.text, 0),
				  .origin = mapping->range.start - mapping->offset,
				  .shared = (mapping->flags & MAP_TYPE) != MAP_PRIVATE };
	if (file->handle < 0 || mm_syscall(SYS_fstat, file->handle, &st) || !S_ISREG(st.st_mode))
		return false;
	file->device = st.st_dev;
	file->inode = st.st_ino;
	file->unlinked = !st.st_nlink;
	if (is_remote(file, true) || note_remote(file, read_file_system(file)) != MM_ACCEPTED)
		return false;
	if (file->unlinked &&
	    mm_syscall(SYS_readlinkat, AT_FDCWD, link.text, start, sizeof(start) - 1) < 0)
		return false;
	file->memfd = is_memfd(start);
	return true;
}
