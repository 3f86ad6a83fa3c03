/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Takes the place of the CPU's syscall.h in a test build, so that a test can
 * answer for the kernel.
 */
#pragma once

long faulty_syscall(long nr, long a, long b, long c, long d, long e, long f);

#define mm_syscall6 faulty_syscall
