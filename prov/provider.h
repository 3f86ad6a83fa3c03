/* SPDX-License-Identifier: BSD-2-Clause */
/* The loadable provider "memmon". It offers no fabric; it is every other provider's monitor. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "private.h"
#include "stats/record.h"

extern struct fi_provider mm_provider;

#define MM_INFO(...) FI_INFO(&mm_provider, FI_LOG_MR, __VA_ARGS__)
#define MM_WARN(...) FI_WARN(&mm_provider, FI_LOG_MR, __VA_ARGS__)
