/* SPDX-License-Identifier: BSD-2-Clause */
/* What Valgrind needs to be told. Without the meson feature, none of it costs an instruction. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#ifdef MM_VALGRIND
#include <valgrind/memcheck.h>

#define MM_TOOLS_CAN_PATCH true

static inline bool mm_tools_valgrind(void)
{
	return RUNNING_ON_VALGRIND;
}

static inline void mm_tools_defined(const void *addr, size_t len)
{
	(void)VALGRIND_MAKE_MEM_DEFINED(addr, len);
}

static inline void mm_tools_code_changed(const void *addr, size_t len)
{
	VALGRIND_DISCARD_TRANSLATIONS(addr, len);
}
#else
/* Valgrind would go on running its translations of the old code. */
#define MM_TOOLS_CAN_PATCH (!mm_tools_valgrind())

static inline bool mm_tools_valgrind(void)
{
	const char *preload = getenv("LD_PRELOAD");

	return preload && strstr(preload, "vgpreload_core");
}

static inline void mm_tools_defined(const void *addr, size_t len)
{
}

static inline void mm_tools_code_changed(const void *addr, size_t len)
{
}
#endif
