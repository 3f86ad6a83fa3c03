/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include "tool/cli.h"

/* An array of the RDMA devices with their ports, or NULL in a build without libibverbs. */
json_t *mm_devices(void);
