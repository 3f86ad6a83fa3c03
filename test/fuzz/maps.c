// SPDX-License-Identifier: BSD-2-Clause
/* libFuzzer target: the input is a line of /proc/PID/maps. */
#include <stdlib.h>
#include <string.h>

#include "vma/vma.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *line = strndup((const char *)data, size);
	struct mm_mapping mapping;

	if (mm_vma_parse(line, &mapping)) {
		unsigned int kind = mapping.kind & ~(unsigned int)MM_EXECUTABLE;

		/* Managed memory is one sort of NVIDIA's. */
		if (kind == (MM_NVIDIA | MM_MANAGED))
			kind = MM_NVIDIA;
		if (mm_range_empty(mapping.range) || __builtin_popcount(kind) != 1 ||
		    (mapping.device_major && kind != MM_FILE))
			abort();
	}
	free(line);
	return 0;
}
