/* SPDX-License-Identifier: BSD-2-Clause */
/* Text for people. output.c keeps no state, and is built into the plugin and fi_memmon too. */
#pragma once

#include <stddef.h>

/*
 * write() of all the bytes. It raises neither SIGPIPE nor SIGXFSZ, and gives up on a pipe that
 * stays full for two seconds. Returns 0 or a negative errno. Safe in a signal handler.
 */
int mm_write(int fd, const void *bytes, size_t len);

/* The length of the UTF-8 character that `string` starts with, or 0 if it is none. */
size_t mm_utf8_length(const char *string, size_t max);

/* Replaces with '?' each byte that could move a terminal's cursor, or is not UTF-8. */
void mm_make_plain(char *text);

#pragma GCC visibility push(default)

/* One line on standard error, from the first rank of a node. */
void memmon_private_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Has `log` called with each line of mm_debug(). */
void memmon_private_debug_to(void (*log)(const char *line));

#pragma GCC visibility pop
