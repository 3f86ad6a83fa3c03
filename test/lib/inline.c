// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

const char *mm_inline_module(void)
{
	return INLINE_MODULE;
}
