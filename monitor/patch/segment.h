/* SPDX-License-Identifier: BSD-2-Clause */
/* The program headers of a loaded object. */
#pragma once

#include <link.h>

#include "range.h"

/* Finds the object that holds an address. What it points to lasts while the object is loaded. */
bool mm_segment_owner(uintptr_t address, struct dl_phdr_info *object);

/* Where the first segment of a type lies, or with `holding`, the one around that; else empty. */
struct mm_range mm_segment(const struct dl_phdr_info *object, uint32_t type, uintptr_t holding);
