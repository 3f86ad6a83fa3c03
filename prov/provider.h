/* SPDX-License-Identifier: BSD-2-Clause */
/* The loadable provider "memmon". It offers no fabric; it is every other provider's monitor. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include "base/base.h"
#include "private.h"
#include "provider_abi.h"

extern struct fi_provider mm_provider;

#define MM_LOG(level, ...) \
	(fi_log_enabled(&mm_provider, level, FI_LOG_MR) \
		 ? fi_log(&mm_provider, level, FI_LOG_MR, __func__, __LINE__, __VA_ARGS__) \
		 : (void)0)
#define MM_INFO(...) MM_LOG(FI_LOG_INFO, __VA_ARGS__)
#define MM_WARN(...) MM_LOG(FI_LOG_WARN, __VA_ARGS__)
