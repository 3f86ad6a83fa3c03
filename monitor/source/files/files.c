// SPDX-License-Identifier: BSD-2-Clause
/* Mappings of files, which FI_MEMMON_FILES=on accepts unwatched. */
#include "source/source.h"

static enum mm_reason admit(struct mm_request *request)
{
	if (mm_settings()->files == MM_FILES_ALL)
		request->uncovered = 0;
	return MM_ACCEPTED;
}

const struct mm_source mm_files_source = { .admit = admit };
