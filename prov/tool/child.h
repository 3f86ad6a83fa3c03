/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a program so that its caller can hardly tell that fi_memmon stands between them. */
#pragma once

#include <stdbool.h>

/*
 * Returns the program's wait status, or a negative errno if it could not be started.
 * Meanwhile calls `work`, unless it is NULL: again at once if it returns true, else after a pause.
 */
int mm_child_run(char **argv, bool (*work)(void));

/* Ends this process as the program ended. Returns the exit status if that was not by a signal. */
int mm_child_mimic(int status);
