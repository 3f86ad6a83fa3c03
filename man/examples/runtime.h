/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An example for memmon(3): a runtime that tells libfabric of the memory that it releases.
 * It reports only its own releases, and leaves those of free() and munmap() to memmon. Where
 * memmon is absent, or has no other source, those would be missed.
 * Start and stop it while no other thread uses it.
 * Build with: cc -c runtime.c $(pkg-config --cflags libfabric)
 */
#pragma once

#include <stddef.h>

/* Call after fi_getinfo(), which loads memmon. Returns 0 or a negative libfabric error. */
int runtime_start(void);
void runtime_stop(void);

/* Gives pages back to the kernel, and keeps their address. The range must be of whole pages. */
int runtime_purge(void *addr, size_t len);
