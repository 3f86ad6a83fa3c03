/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#define MESSAGE_SIZE 1024
#define FAILED 1
#define SKIPPED 77

/* Ends this process of the running case with FAILED or SKIPPED. `text` says why. */
_Noreturn void runner_end_case(int status, const char *text);
