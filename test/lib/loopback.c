// SPDX-License-Identifier: BSD-2-Clause
/* What only the tests need of a loopback: each trial of "fi_memmon check" ends with its process. */
#include <rdma/fabric.h>
#include <sys/mman.h>

#include "trial.h"

void mm_loopback_close(struct mm_loopback *loopback)
{
	/* Each of these begins with its struct fid. */
	void *const objects[] = { loopback->reader,  loopback->target, loopback->listener,
				  loopback->sink_mr, loopback->cq,     loopback->domain,
				  loopback->eq,	     loopback->fabric };

	for (size_t i = 0; i < sizeof(objects) / sizeof(*objects); i++)
		if (objects[i])
			fi_close(objects[i]);
	if (loopback->sink)
		munmap(loopback->sink, MM_LOOPBACK_MAX_READ);
	fi_freeinfo(loopback->info);
	*loopback = (struct mm_loopback){ 0 };
}
