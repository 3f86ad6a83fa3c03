// SPDX-License-Identifier: BSD-2-Clause
/* Reads a loaded object's code from its file, since others may have patched it in memory. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

struct location {
	struct mm_range code;
	struct mm_mapping header; /* of the object's first page */
	bool header_is_data;
	size_t offset; /* of the code in the file */
	uint8_t *copy; /* of the pages around the code, from the file */
};

static bool locate(struct location *location)
{
	struct dl_phdr_info elf;
	const struct mm_object *object;
	bool found = false;

	if (!mm_segment_owner(location->code.start, &elf))
		return false;
	for (size_t i = 0; i < elf.dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &elf.dlpi_phdr[i];
		uintptr_t start = elf.dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		if (!segment->p_offset)
			location->header_is_data = segment->p_flags == PF_R;
		if (mm_range_contains((struct mm_range){ start, start + segment->p_filesz },
				      location->code)) {
			location->offset = segment->p_offset + (location->code.start - start);
			found = true;
		}
	}
	object = mm_object_at(location->code.start);
	if (object)
		location->header = object->header;
	return found && object;
}

static struct mm_range pages_of(const struct location *location)
{
	return mm_pages(location->code.start, mm_range_len(location->code));
}

static void map_file(void *arg, bool apart)
{
	struct location *location = arg;
	long fd = mm_mapping_open(&location->header), copy;

	if (fd < 0)
		return;
	copy = mm_mmap(0, mm_range_len(pages_of(location)), PROT_READ | PROT_WRITE, MAP_PRIVATE,
		       (int)fd, (off_t)mm_pages(location->offset, 1).start);
	mm_syscall(SYS_close, fd);
	location->copy = mm_failed(copy) ? NULL : (uint8_t *)copy;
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
	page = mm_syscall(SYS_mremap, location->header.range.start, mm_page_size, mm_page_size,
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

	if (!locate(&location))
		return -EFAULT;
	mm_run_apart(map_file, &location);
	if (!location.copy)
		return read_view(&location, out) ? 0 : -ESTALE;
	memcpy(out, location.copy + address % mm_page_size, size);
	mm_syscall(SYS_munmap, location.copy, mm_range_len(pages_of(&location)));
	return 0;
}

uint8_t *mm_origin_map(struct mm_range code)
{
	struct location location = { .code = code };

	if (locate(&location))
		mm_run_apart(map_file, &location);
	return location.copy;
}
