// SPDX-License-Identifier: BSD-2-Clause
/*
 * A stand-in for the scan's verdict, linked into a copy of libmemmon with --wrap. A sanitizer's
 * runtime makes system calls inline, but only on memory of its own; with this, the paths of a plain
 * process run under it too.
 */
#include "base/base.h"

enum mm_process_kind call_it_plain(void) __asm__("__wrap_mm_process_kind");

enum mm_process_kind call_it_plain(void)
{
	return MM_PLAIN;
}
