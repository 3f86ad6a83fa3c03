/* SPDX-License-Identifier: BSD-2-Clause */
/* A loaded library's code as it was before anybody patched it. */
#pragma once

#include "base/base.h"

int mm_origin_read(uintptr_t address, size_t size, uint8_t *out);
