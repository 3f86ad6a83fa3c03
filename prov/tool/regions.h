/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's own account of memory regions, over RDMA netlink. */
#pragma once

#include "cli.h"

/*
 * Maps the id of each thread that has registered memory to its "regions" and "region_bytes".
 * Returns NULL if the kernel cannot be asked, and then says `why`.
 */
json_t *mm_regions_by_thread(const char **why);
