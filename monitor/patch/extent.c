// SPDX-License-Identifier: BSD-2-Clause
/* Finds where a loaded function ends. */
#include "internal.h"

size_t mm_extent(uintptr_t function)
{
	const struct mm_unwind_entry *entries;
	const struct mm_unwind_header *header;
	struct dl_phdr_info object;

	if (!mm_segment_owner(function, &object))
		return 0;
	header = (const void *)mm_segment(&object, PT_GNU_EH_FRAME, 0).start;
	if (!header || header->format != MM_UNWIND_FORMAT)
		return 0;
	entries = (const void *)(header + 1);
	for (size_t i = 0; i < header->count; i++) {
		uintptr_t fde = (uintptr_t)header + (uintptr_t)entries[i].fde;

		if ((uintptr_t)header + (uintptr_t)entries[i].function == function)
			return mm_fde_size((const void *)fde, fde, function);
	}
	return 0;
}
