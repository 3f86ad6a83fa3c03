/* SPDX-License-Identifier: BSD-2-Clause */
/* Getting a userfaultfd that can report releases, from whatever kernel this is. */
#pragma once

#include "base/base.h"

/* Returns NULL and the kernel's features, or the reason why not. */
const char *mm_uffd_open(struct mm_fd *fd, bool any_mapping, uint64_t *features);

/* Gives the calling thread a descriptor table of its own, which holds only `fd`. */
int mm_uffd_isolate(int fd);
