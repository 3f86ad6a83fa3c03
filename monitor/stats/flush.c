// SPDX-License-Identifier: BSD-2-Clause
#include "flush.h"

#include "life.h"
#include "uffd.h"

/* Only userfaultfd reports from another thread. */
void memmon_private_flush(void)
{
	if (mm_life_number() && mm_uffd_running())
		mm_uffd_settle();
}
