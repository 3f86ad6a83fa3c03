/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a system call into the pages that it releases. */
#pragma once

#include <sys/syscall.h>

#include "patch/patch.h"

#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif

/* The handler of every hook in libc. */
mm_handler mm_calls_handle;
