/* SPDX-License-Identifier: BSD-2-Clause */
/* The real libraries that patch libc too. A missing one skips the case. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* With `far`, UCX lands too far from libc for its short jump. */
void load_ucx(bool far);

/* Open MPI's patcher without its import. Unloading puts back the bytes that it saved. */
void load_opal(void);
void unload_opal(void);

/* Subscribes to the releases that Open MPI's patcher sees. */
void subscribe_to_opal(void (*callback)(void *addr, size_t len, void *arg, bool from_allocator));

/* Fails unless each loaded patcher that owns munmap() still gets its event. */
void check_patchers_events(void);

/* A function in libc itself. */
unsigned char *libc_code(const char *name);
