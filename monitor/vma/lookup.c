// SPDX-License-Identifier: BSD-2-Clause
/* Finds a mapping by the quickest means at hand: the VMA cache, PROCMAP_QUERY or a full read. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "vma.h"

/* struct procmap_query of Linux 6.11, which most headers lack. */
struct query {
	uint64_t size, flags, addr;
	uint64_t start, end, permissions, page_size, offset, inode;
	uint32_t device_major, device_minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY _IOWR('f', 17, struct query)
enum { QUERY_EXECUTABLE = 4, QUERY_ANY_ACCESS = 7, QUERY_SHARED = 8 };

/* No name that mm_vma_kind() knows is longer. */
#define MAX_NAME 96

static struct mm_fd maps;
static bool no_query;

/* Returns -ENOTTY if the kernel does not answer. */
static int query(uintptr_t addr, struct mm_mapping *mapping)
{
	char name[MAX_NAME] = "";
	struct query q = {
		.size = sizeof(q), .addr = addr, .name_size = sizeof(name), .name = (uintptr_t)name
	};
	/* The program may have reused the number, even for the maps of another process. */
	long ret = mm_fd_marked(maps.fd) ? mm_syscall(SYS_ioctl, maps.fd, QUERY, &q) : -EBADF;

	if (ret == -ENAMETOOLONG) {
		/* A long name is a file's path or a label, and the inode tells which. */
		q = (struct query){ .size = sizeof(q), .addr = addr };
		name[0] = '\0';
		ret = mm_syscall(SYS_ioctl, maps.fd, QUERY, &q);
	}
	if (ret == -ENOENT)
		return -EFAULT;
	if (ret) {
		/* The next caller opens another descriptor. */
		mm_fd_close(&maps);
		return -ENOTTY;
	}
	mm_tools_defined(name, q.name_size);
	*mapping = (struct mm_mapping){ .range = { q.start, q.end },
					.offset = q.offset,
					.inode = q.inode,
					.device_major = q.device_major,
					.device_minor = q.device_minor,
					.page_size = q.page_size,
					.shared = q.permissions & QUERY_SHARED,
					.no_access = !(q.permissions & QUERY_ANY_ACCESS) };
	mapping->kind =
		mm_vma_kind(mapping, name) | (q.permissions & QUERY_EXECUTABLE ? MM_EXECUTABLE : 0);
	return 0;
}

bool mm_vma_can_query(void)
{
	struct mm_mapping own;

	if (no_query || maps.fd)
		return !no_query;
	if (mm_fd_adopt(&maps,
			mm_syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC)))
		return false;
	no_query = query((uintptr_t)&own, &own);
	return !no_query;
}

void mm_vma_close(void)
{
	mm_fd_close(&maps);
	no_query = false;
	mm_vma_cache_discard();
}

bool mm_vma_path(struct mm_range mapping, char *path, size_t size)
{
	char link[64];
	long len;

	snprintf(link, sizeof(link), "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, mapping.start,
		 mapping.end);
	len = mm_syscall(SYS_readlinkat, AT_FDCWD, link, path, size - 1);
	path[len > 0 ? len : 0] = '\0';
	mm_tools_defined(path, size);
	return len > 0;
}

/* Checks an entry of the VMA cache: map_files has a link only for a mapping's exact bounds. */
static bool confirm(struct mm_mapping *entry)
{
	char name[MAX_NAME] = "";
	unsigned int kind;

	if (!mm_vma_path(entry->range, name, sizeof(name)))
		return false;
	kind = mm_vma_kind(entry, name);
	/* The link gives no inode, and does not say whether the mapping is shared. */
	if (!entry->kind && ((kind & MM_FILE) || ((kind & MM_HUGE) && mm_range_empty(entry->own))))
		return false;
	entry->kind = kind | (entry->kind & MM_EXECUTABLE);
	return true;
}

static bool find_line(const struct mm_mapping *line, void *arg)
{
	struct mm_mapping *wanted = arg;

	if (line->range.end <= wanted->range.start)
		return true;
	if (line->range.start <= wanted->range.start)
		*wanted = *line;
	return false;
}

int mm_vma_read(uintptr_t addr, struct mm_mapping *mapping)
{
	*mapping = (struct mm_mapping){ .range.start = addr };
	return mm_vma_scan(find_line, mapping) ?: mapping->kind ? 0 : -EFAULT;
}

/* Takes the start of `rest` for private memory if the VMA cache has no entry there. */
static bool guess(struct mm_range rest, struct mm_mapping *mapping)
{
	if (mm_vma_cache_first(rest, mapping)) {
		if (mapping->range.start <= rest.start)
			return false;
		rest.end = mapping->range.start;
	}
	*mapping = (struct mm_mapping){ .range = rest, .kind = MM_PRIVATE };
	return true;
}

/* Returns false if the kernel must be asked. */
static bool look_in_cache(struct mm_range rest, enum mm_trust trust, struct mm_mapping *mapping,
			  bool *guessed)
{
	for (int anew = 0; anew < 2 && mm_vma_cache_fill(anew); anew++) {
		if (guess(rest, mapping)) {
			*guessed = true;
			return true;
		}
		if (trust == MM_TRUST_CACHE_MAPPED && mapping->kind == MM_SHARED)
			return true;
		if (mm_vma_can_query())
			return false;
		/* The hook had to allow for the largest huge page, but most lengths are whole
		 * pages. */
		if (!mapping->kind && mm_range_contains(mapping->own, mm_pages(rest.start, 1)))
			mapping->range = mm_range_clip(mapping->range, mapping->own);
		if (confirm(mapping))
			return true;
	}
	return false;
}

int mm_vma_look_up(struct mm_range rest, enum mm_trust trust, struct mm_mapping *mapping,
		   bool *guessed)
{
	int ret = -ENOTTY;

	if ((trust >= MM_TRUST_CACHE || (trust == MM_MAY_GUESS && !mm_vma_can_query())) &&
	    look_in_cache(rest, trust, mapping, guessed))
		return 0;
	if (mm_vma_can_query())
		ret = query(rest.start, mapping);
	if (ret != -ENOTTY)
		return ret;
	if (mm_vma_cache_first(mm_pages(rest.start, 1), mapping) && mapping->kind &&
	    trust == MM_ASK_KERNEL && confirm(mapping))
		return 0;
	return mm_vma_read(rest.start, mapping);
}

int mm_vma_find(uintptr_t addr, struct mm_mapping *mapping)
{
	return mm_vma_look_up(mm_pages(addr, 1), MM_ASK_KERNEL, mapping, NULL);
}
