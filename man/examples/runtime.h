/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An example for fi_memmon(7): a runtime that tells libfabric of the memory that it releases.
 * It uses only libfabric's API, so it works without memmon too; with memmon, any number can.
 * Build with: cc -c runtime.c $(pkg-config --cflags libfabric)
 */
#pragma once

#include <stddef.h>

/* Call after fi_getinfo(), which loads memmon. Returns a negative libfabric error. */
int runtime_start(void);
void runtime_stop(void);

/* Gives a buffer's pages back to the kernel, and keeps its address. */
int runtime_purge(void *addr, size_t len);
