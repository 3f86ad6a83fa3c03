/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a function ends. */
#pragma once

#include <stddef.h>

/* The size of the function that starts here, from its symbol or its unwind table; or 0. */
size_t mm_extent(const void *function);
