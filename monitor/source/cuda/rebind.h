/* SPDX-License-Identifier: BSD-2-Clause */
/* The fallback for a function that cannot be patched: its callers' GOT entries lead to memmon. */
#pragma once

#include <stdint.h>

/*
 * Under the control lock. Rebinds the forms whose bits are set, in every object that is loaded now.
 * Returns how many entries it changed, or a negative errno.
 */
int mm_cuda_rebind(uint32_t forms);
