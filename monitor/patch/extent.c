// SPDX-License-Identifier: BSD-2-Clause
#include "internal.h"

#include <dlfcn.h>
#include <string.h>

/* .eh_frame_hdr, with the encodings that linkers use: 32 bits each, relative to this header. */
struct frame_index {
	uint8_t format[4];
	int32_t frames;
	uint32_t count;
	struct {
		int32_t function, frame;
	} entries[];
};

/* The start of a frame description, where its addresses have the usual encoding. */
struct frame {
	uint32_t length, common;
	int32_t start; /* relative to this field */
	uint32_t size;
};

static size_t from_frames(const char *function)
{
	static const uint8_t usual[4] = { 1, 0x1b, 0x03, 0x3b };
	const struct frame_index *index;
	struct dl_phdr_info object;

	if (!mm_segment_owner((uintptr_t)function, &object))
		return 0;
	index = (const void *)mm_segment(&object, PT_GNU_EH_FRAME, 0).start;
	if (!index || memcmp(index->format, usual, sizeof(usual)) != 0)
		return 0;
	for (size_t i = 0; i < index->count; i++) {
		const struct frame *frame;

		if ((uintptr_t)function - (uintptr_t)index != (uintptr_t)index->entries[i].function)
			continue;
		frame = (const void *)((uintptr_t)index + (uintptr_t)index->entries[i].frame);
		/* Arriving at the same address again shows that the encoding is the usual one. */
		if ((uintptr_t)function - (uintptr_t)&frame->start == (uintptr_t)frame->start)
			return frame->size;
	}
	return 0;
}

size_t mm_extent(const void *function)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info info;

	if (dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
	    info.dli_saddr == function && symbol->st_size)
		return symbol->st_size;
	return from_frames(function);
}
