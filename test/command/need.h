/* SPDX-License-Identifier: BSD-2-Clause */
/* For the programs that the scripts here run. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEED(condition) \
	((condition) \
		 ? (void)0 \
		 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(99)))
