/* SPDX-License-Identifier: BSD-2-Clause */
/* Executable memory within a jump's reach of the code that is patched. It is never freed. */
#pragma once

#include "base/base.h"

/* The address that the next stub near this code will have, with room for MM_MAX_STUB; or 0. */
uintptr_t mm_stubs_reserve(uintptr_t near);
int mm_stubs_commit(uintptr_t at, const uint8_t *stub, size_t size);
