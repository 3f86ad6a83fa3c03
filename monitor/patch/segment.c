// SPDX-License-Identifier: BSD-2-Clause
#include "segment.h"

struct search {
	uintptr_t address;
	struct dl_phdr_info *found;
};

struct mm_range mm_segment(const struct dl_phdr_info *object, uint32_t type, uintptr_t holding)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + header->p_vaddr;

		if (header->p_type == type && (!holding || holding - start < header->p_memsz))
			return (struct mm_range){ start, start + header->p_memsz };
	}
	return (struct mm_range){ 0, 0 };
}

static int visit(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct search *search = arg;

	*search->found = (struct dl_phdr_info){ object->dlpi_addr, object->dlpi_name,
						object->dlpi_phdr, object->dlpi_phnum };
	return !mm_range_empty(mm_segment(object, PT_LOAD, search->address));
}

bool mm_segment_owner(uintptr_t address, struct dl_phdr_info *object)
{
	return address && dl_iterate_phdr(visit, &(struct search){ address, object });
}
