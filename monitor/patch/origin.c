// SPDX-License-Identifier: BSD-2-Clause
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "vma/vma.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

struct place {
	struct mm_range code;
	const char *path;
	size_t offset; /* of the code in the file */
	uintptr_t header; /* where the file's first page is mapped */
	bool header_is_data;
};

static int locate(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct place *place = arg;
	int found = 0;

	place->header = 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		if (!segment->p_offset) {
			place->header = start;
			place->header_is_data = segment->p_flags == PF_R;
		}
		if (mm_range_contains((struct mm_range){ start, start + segment->p_filesz },
				      place->code)) {
			place->offset = segment->p_offset + (place->code.start - start);
			place->path = object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
			found = 1;
		}
	}
	return found && place->header;
}

/* The number of a mapped file's inode is not reused, but another file system may have it too. */
static bool is_mapped_file(long fd, const struct place *place)
{
	static struct mm_mapping mapping;
	static uintptr_t header;
	uint8_t first[sizeof(ElfW(Ehdr))] = { 0 };
	struct stat st = { 0 };

	if (mm_syscall(SYS_fstat, fd, &st))
		return false;
	/* Finding a mapping can be slow, and a library's functions are asked for in a row. */
	if (header != place->header || mapping.inode != st.st_ino)
		header = mm_maps_find(place->header, &mapping) ? 0 : place->header;
	return header && mapping.inode == st.st_ino &&
	       mm_syscall(SYS_pread64, fd, first, sizeof(first), 0) == sizeof(first) &&
	       !memcmp(first, (void *)place->header, sizeof(first));
}

/* Opens the object's file, unless another has taken its name. */
static long open_file(const struct place *place)
{
	long fd = mm_syscall(SYS_openat, AT_FDCWD, place->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 || is_mapped_file(fd, place))
		return fd;
	mm_syscall(SYS_close, fd);
	return -ESTALE;
}

static bool read_file(const struct place *place, uint8_t *out)
{
	size_t size = mm_range_len(place->code);
	long fd = open_file(place);
	bool done;

	if (fd < 0)
		return false;
	done = mm_syscall(SYS_pread64, fd, out, size, place->offset) == (long)size;
	mm_syscall(SYS_close, fd);
	return done;
}

/*
 * For a file that was replaced, as by an upgrade. Since Linux 5.13 its first page can be moved
 * without leaving a hole, and the new mapping grown into a clean view of the old file.
 */
static bool read_view(const struct place *place, uint8_t *out)
{
	size_t size = mm_range_len(place->code), len = mm_pages(0, place->offset + size).end;
	long page, view;

	/* A page that somebody may have written must stay where it is. */
	if (!place->header_is_data)
		return false;
	page = mm_syscall(SYS_mremap, place->header, mm_page_size, mm_page_size,
			  MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
	if (mm_failed(page))
		return false;
	view = mm_syscall(SYS_mremap, page, mm_page_size, len, MREMAP_MAYMOVE);
	if (mm_failed(view)) {
		mm_syscall(SYS_munmap, page, mm_page_size);
		return false;
	}
	memcpy(out, (char *)view + place->offset, size);
	mm_syscall(SYS_munmap, view, len);
	return true;
}

int mm_origin_read(uintptr_t address, size_t size, uint8_t *out)
{
	struct place place = { .code = { address, address + size } };

	memset(out, 0, size);
	if (!dl_iterate_phdr(locate, &place))
		return -EFAULT;
	return read_file(&place, out) || read_view(&place, out) ? 0 : -ESTALE;
}

uint8_t *mm_origin_map(struct mm_range code)
{
	struct mm_range pages = mm_pages(code.start, mm_range_len(code));
	struct place place = { .code = code };
	long fd = dl_iterate_phdr(locate, &place) ? open_file(&place) : -EFAULT, copy;

	if (fd < 0)
		return NULL;
	copy = mm_mmap(0, mm_range_len(pages), PROT_READ | PROT_WRITE, MAP_PRIVATE, (int)fd,
		       (off_t)(place.offset - (code.start - pages.start)));
	mm_syscall(SYS_close, fd);
	return mm_failed(copy) ? NULL : (uint8_t *)copy;
}
