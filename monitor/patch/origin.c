// SPDX-License-Identifier: BSD-2-Clause
/* Reads a loaded object's code from its file, since others may have patched it in memory. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "internal.h"
#include "vma/vma.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

struct location {
	struct mm_range code;
	const char *path;
	size_t offset; /* of the code in the file */
	uintptr_t header; /* where the file's first page is mapped */
	bool header_is_data;
};

static int locate(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct location *location = arg;
	int found = 0;

	location->header = 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		if (!segment->p_offset) {
			location->header = start;
			location->header_is_data = segment->p_flags == PF_R;
		}
		if (mm_range_contains((struct mm_range){ start, start + segment->p_filesz },
				      location->code)) {
			location->offset = segment->p_offset + (location->code.start - start);
			location->path =
				object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
			found = 1;
		}
	}
	return found && location->header;
}

/* Compares the inode number and the ELF header: another file system may use the same number. */
static bool is_mapped_file(long fd, const struct location *location)
{
	static struct mm_mapping mapping;
	static uintptr_t header;
	uint8_t first[sizeof(ElfW(Ehdr))] = { 0 };
	struct stat st = { 0 };

	if (mm_syscall(SYS_fstat, fd, &st))
		return false;
	/* mm_vma_find() can be slow, so its result serves a library's next function too. */
	if (header != location->header || mapping.inode != st.st_ino)
		header = mm_vma_find(location->header, &mapping) ? 0 : location->header;
	return header && mapping.inode == st.st_ino &&
	       mm_syscall(SYS_pread64, fd, first, sizeof(first), 0) == sizeof(first) &&
	       !memcmp(first, (void *)location->header, sizeof(first));
}

static long open_if_mapped(const char *path, const struct location *location)
{
	long fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 || is_mapped_file(fd, location))
		return fd;
	mm_syscall(SYS_close, fd);
	return -ESTALE;
}

/*
 * Tries the loader's name for the file, then the kernel's path. The first can be relative, and
 * /proc/self/exe is the loader itself if that was run as a command.
 */
static long open_file(const struct location *location)
{
	static char path[PATH_MAX]; /* under the control lock */
	long fd = open_if_mapped(location->path, location);
	struct mm_mapping mapping;

	if (fd >= 0 || mm_vma_find(location->header, &mapping) ||
	    !mm_vma_path(mapping.range, path, sizeof(path)))
		return fd;
	return open_if_mapped(path, location);
}

static bool read_file(const struct location *location, uint8_t *out)
{
	size_t size = mm_range_len(location->code);
	long fd = open_file(location);
	bool done;

	if (fd < 0)
		return false;
	done = mm_syscall(SYS_pread64, fd, out, size, location->offset) == (long)size;
	mm_syscall(SYS_close, fd);
	return done;
}

/*
 * Reads a file that was replaced, as by an upgrade. Since Linux 5.13, MREMAP_DONTUNMAP moves its
 * first page without leaving a hole, and mremap() grows that into a clean view of the old file.
 */
static bool read_view(const struct location *location, uint8_t *out)
{
	size_t size = mm_range_len(location->code), len = mm_pages(0, location->offset + size).end;
	long page, view;

	/* MREMAP_DONTUNMAP would take private changes away from a page of code or writable data. */
	if (!location->header_is_data)
		return false;
	page = mm_syscall(SYS_mremap, location->header, mm_page_size, mm_page_size,
			  MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
	if (mm_failed(page))
		return false;
	view = mm_syscall(SYS_mremap, page, mm_page_size, len, MREMAP_MAYMOVE);
	if (mm_failed(view)) {
		mm_syscall(SYS_munmap, page, mm_page_size);
		return false;
	}
	memcpy(out, (char *)view + location->offset, size);
	mm_syscall(SYS_munmap, view, len);
	return true;
}

int mm_origin_read(uintptr_t address, size_t size, uint8_t *out)
{
	struct location location = { .code = { address, address + size } };

	memset(out, 0, size);
	if (!dl_iterate_phdr(locate, &location))
		return -EFAULT;
	return read_file(&location, out) || read_view(&location, out) ? 0 : -ESTALE;
}

uint8_t *mm_origin_map(struct mm_range code)
{
	struct mm_range pages = mm_pages(code.start, mm_range_len(code));
	struct location location = { .code = code };
	long fd = dl_iterate_phdr(locate, &location) ? open_file(&location) : -EFAULT, copy;

	if (fd < 0)
		return NULL;
	copy = mm_mmap(0, mm_range_len(pages), PROT_READ | PROT_WRITE, MAP_PRIVATE, (int)fd,
		       (off_t)(location.offset - (code.start - pages.start)));
	mm_syscall(SYS_close, fd);
	return mm_failed(copy) ? NULL : (uint8_t *)copy;
}
