/* SPDX-License-Identifier: BSD-2-Clause */
/* Of the two instructions that the patcher is about. */
#pragma once

#define MM_JUMP_SIZE 5
#define MM_SYSCALL_SIZE 2
