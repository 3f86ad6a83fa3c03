// SPDX-License-Identifier: BSD-2-Clause
/* Reads a loaded object's code from its file, since others may have patched it in memory. */
#include <sys/mman.h>

#include "internal.h"

/* A private mapping of the last object's file, up to the end of its code. */
static struct mm_range view;
static struct mm_mapping viewed; /* that object's first mapping */

void mm_patch_done(void)
{
	if (view.start)
		mm_syscall(SYS_munmap, view.start, mm_range_len(view));
	view = (struct mm_range){ 0, 0 };
}

static void map_file(void *size, bool apart)
{
	long fd = mm_mapping_open(&viewed), start;

	if (fd < 0)
		return;
	start = mm_mmap(0, *(size_t *)size, PROT_READ | PROT_WRITE, MAP_PRIVATE, (int)fd, 0);
	mm_syscall(SYS_close, fd);
	if (!mm_failed(start))
		view = mm_pages((uintptr_t)start, *(size_t *)size);
}

static const ElfW(Phdr) * segment_of(const struct dl_phdr_info *elf, struct mm_range code)
{
	for (const ElfW(Phdr) *s = elf->dlpi_phdr; s < elf->dlpi_phdr + elf->dlpi_phnum; s++)
		if (s->p_type == PT_LOAD && code.start >= elf->dlpi_addr + s->p_vaddr &&
		    code.end <= elf->dlpi_addr + s->p_vaddr + s->p_filesz)
			return s;
	return NULL;
}

const uint8_t *mm_origin(struct mm_range code)
{
	struct dl_phdr_info elf;
	const ElfW(Phdr) *segment =
		mm_segment_owner(code.start, &elf) ? segment_of(&elf, code) : NULL;
	const struct mm_object *object = segment ? mm_object_at(code.start) : NULL;
	size_t size = segment ? segment->p_offset + segment->p_filesz : 0;

	if (!object)
		return NULL;
	if (viewed.range.start != object->header.range.start || mm_range_len(view) < size) {
		mm_patch_done();
		viewed = object->header;
		mm_run_apart(map_file, &size);
	}
	if (!view.start)
		return NULL;
	return (uint8_t *)view.start + segment->p_offset +
	       (code.start - elf.dlpi_addr - segment->p_vaddr);
}

uint8_t *mm_origin_map(struct mm_range code)
{
	struct mm_range pages = mm_pages((uintptr_t)mm_origin(code), mm_range_len(code));

	if (!pages.start)
		return NULL;
	mm_syscall(SYS_munmap, view.start, pages.start - view.start);
	view.start = pages.end;
	mm_patch_done();
	return (uint8_t *)pages.start;
}
