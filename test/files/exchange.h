/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

/* Rank 0 sends its buffer to rank 1's a few times, and prints the registrations that this took. */
void exchange(const char *kind, unsigned char *buffer, int len);
