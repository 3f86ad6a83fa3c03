/* SPDX-License-Identifier: BSD-2-Clause */
/* What debugging tools need. In a build that is not for them, none of it costs an instruction. */
#pragma once

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "range.h"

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

/* Around system calls that are given addresses which may be bad. */
static inline void mm_tools_probing(bool begins)
{
	if (begins)
		VALGRIND_DISABLE_ERROR_REPORTING;
	else
		VALGRIND_ENABLE_ERROR_REPORTING;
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

static inline void mm_tools_probing(bool begins)
{
}
#endif

/*
 * Whether a discard is libc's, of the stack that an ending thread has left. By then GCC's
 * ThreadSanitizer has forgotten the thread, and crashes if code that it instruments takes a lock.
 * So a memmon that is itself built with it leaves this release to userfaultfd.
 */
static inline bool mm_tools_thread_is_gone(struct mm_range pages)
{
#ifdef __SANITIZE_THREAD__
	return (uintptr_t)__builtin_frame_address(0) - pages.end < 2 * (size_t)PTHREAD_STACK_MIN;
#else
	return false;
#endif
}
