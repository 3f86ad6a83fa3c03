// SPDX-License-Identifier: BSD-2-Clause
/* Finds the file behind a mapping and its file system, by its name or through a descriptor. */
#include <dirent.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "files.h"

#define MEMFD_PREFIX "/memfd:"

/* The last files on other file systems. Asking again would cost a server a request each time. */
static struct mm_file others[16];
static size_t others_count;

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

/*
 * overlayfs is not among those on a disk, since its layers can be remote and can change beneath it.
 * Nor is Btrfs, where fstat() and /proc/self/maps name different devices.
 */
static unsigned int kind_of(uint32_t file_system)
{
	switch (file_system) {
	case TMPFS_MAGIC:
	case RAMFS_MAGIC:
	case HUGETLBFS_MAGIC:
		return 0;
	case EXT4_SUPER_MAGIC:
	case F2FS_SUPER_MAGIC:
	case SQUASHFS_MAGIC:
	case 0x58465342: /* XFS */
	case 0x2fc12fc1: /* ZFS */
	case 0xca451a4e: /* bcachefs */
	case 0xe0f5e1e2: /* EROFS */
		return MM_ON_DISK;
	default:
		return MM_ON_OTHER;
	}
}

/* Opens a path, and describes what it leads to. */
static struct mm_file open_path(const char *path, int flags)
{
	struct mm_file file = { open_handle(path, flags) };
	struct statfs about = { 0 };
	struct stat st = { 0 };

	if (file.handle < 0 || mm_syscall(SYS_fstat, file.handle, &st) ||
	    mm_syscall(SYS_fstatfs, file.handle, &about)) {
		mm_file_close(&file);
		return file;
	}
	file.device = st.st_dev;
	file.inode = st.st_ino;
	file.huge = (uint32_t)about.f_type == HUGETLBFS_MAGIC;
	file.kind = S_ISREG(st.st_mode) || S_ISDIR(st.st_mode) ? kind_of((uint32_t)about.f_type)
							       : MM_NOT_REGULAR;
	return file;
}

/*
 * Takes the file's kind from a path to it or, with O_DIRECTORY, to a folder in its file system.
 * Returns false if the path leads elsewhere. A wrong MM_ON_OTHER only declines, so it needs no
 * proof.
 */
static bool try_path(struct mm_file *file, const char *path, int flags)
{
	struct mm_file found = open_path(path, flags);
	bool folder = flags & O_DIRECTORY;
	bool same = found.device == file->device && (folder || found.inode == file->inode);

	if (folder || !same)
		mm_file_close(&found);
	if (!same && found.kind != MM_ON_OTHER)
		return false;
	file->handle = found.handle;
	file->kind = found.kind;
	file->huge = found.huge;
	if (file->kind == MM_ON_OTHER)
		others[others_count++ % MM_COUNT(others)] = *file;
	return true;
}

/*
 * Judges an unlinked file by the nearest folder above it that is still there. So a device whose
 * node was unlinked can be taken for a regular file.
 */
static bool try_folders(struct mm_file *file)
{
	static char folder[PATH_MAX];

	memcpy(folder, name, strlen(name) + 1);
	while (folder[1]) {
		char *slash = strrchr(folder, '/');

		slash[slash == folder] = '\0';
		if (!mm_syscall(SYS_faccessat, AT_FDCWD, folder, F_OK))
			return try_path(file, folder, O_DIRECTORY);
	}
	return false;
}

/* Compares names first, since fstat() can wait for a server. */
static bool try_descriptor(void *arg, int folder, const char *number)
{
	struct mm_file *file = arg;
	static char target[PATH_MAX];
	long len = mm_syscall(SYS_readlinkat, folder, number, target, sizeof(target));
	char link[64];

	mm_tools_defined(target, sizeof(target));
	if (len != (long)strlen(name) || memcmp(target, name, (size_t)len) != 0)
		return false;
	snprintf(link, sizeof(link), MM_FD_FOLDER "/%.16s", number);
	return try_path(file, link, 0);
}

/* Visits the process's descriptors until `visit` returns true, and returns whether it did. */
static bool each_descriptor(bool (*visit)(void *arg, int folder, const char *number), void *arg)
{
	long folder = mm_syscall(SYS_openat, AT_FDCWD, MM_FD_FOLDER, O_DIRECTORY | O_CLOEXEC), len;
	static alignas(struct dirent64) char entries[4096];
	bool found = false;

	if (folder < 0)
		return false;
	while (!found && (len = mm_syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < len && !found;) {
			const struct dirent64 *entry = (void *)(entries + at);

			found = visit(arg, (int)folder, entry->d_name);
			at += entry->d_reclen;
		}
	}
	mm_syscall(SYS_close, folder);
	return found;
}

bool mm_file_search(struct mm_file *file)
{
	return each_descriptor(try_descriptor, file);
}

static bool count_userfaultfd(void *count, int folder, const char *number)
{
	static const char wanted[] = "anon_inode:[userfaultfd]";
	char target[sizeof(wanted) + 1] = "";

	mm_syscall(SYS_readlinkat, folder, number, target, sizeof(wanted));
	*(size_t *)count += !strcmp(target, wanted);
	return false;
}

size_t mm_count_userfaultfds(void)
{
	size_t count = 0;

	each_descriptor(count_userfaultfd, &count);
	return count;
}

struct mm_file mm_file_identify(const struct mm_mapping *mapping)
{
	struct mm_file file = { -1, makedev(mapping->device_major, mapping->device_minor),
				mapping->inode, MM_ON_OTHER, mapping->shared };

	for (size_t i = 0; i < MM_COUNT(others); i++)
		if (others[i].device == file.device && others[i].inode == file.inode)
			return file;
	if (!mm_vma_path(mapping->range, name, sizeof(name)))
		return file;
	if (name[0] != '/') {
		/* Such as "anon_inode:[io_uring]". */
		file.kind = MM_NOT_REGULAR;
	} else if (!mapping->device_major && (is_memfd(name) || !strcmp(name, MM_SHARED_NAME))) {
		file.kind = 0;
		file.memfd = true;
		file.huge = mapping->page_size > mm_page_size;
	} else if (!try_path(&file, name, O_NOFOLLOW) && !try_folders(&file)) {
		mm_file_search(&file);
	}
	return file;
}

struct mm_file mm_file_of_descriptor(int fd)
{
	struct mm_name link = mm_name_numbered(MM_FD_FOLDER "/", (uint64_t)fd);
	struct mm_file file = open_path(link.text, 0);
	char start[sizeof(MEMFD_PREFIX)] = "";

	file.memfd =
		mm_syscall(SYS_readlinkat, AT_FDCWD, link.text, start, sizeof(start) - 1) < 0 ||
		is_memfd(start);
	return file;
}
