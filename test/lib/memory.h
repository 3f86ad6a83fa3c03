/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory for tests to watch and release. A failure fails the case. */
#pragma once

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"
#include "cases.h"
#include "trial.h"

#define PAGE ((size_t)getpagesize())
#define LEN (16 * PAGE)
#define RW (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

/* A mapping of its own, with pages. */
char *fresh(size_t len);

/* Calls munmap(), and maps new memory at the same address. */
void replace(void *p, size_t len);

/*
 * A test program holds no system call instruction, so it starts as a plain process. This loads a
 * module that holds one. The three functions after it need that module, and go past every hook.
 */
void make_bypassing(void);

/* For calls like munmap() and madvise(). Returns a negative errno on failure. */
long syscall_inline(long nr, const void *p, size_t len, long third);
void discard_inline(void *p, size_t len);
void map_inline(void *p, size_t len, int flags, int fd);

/* Runs `make` or `replace` of a struct mm_release. Skips the case where it is not supported. */
void run_step(int (*step)(struct mm_buffer *), struct mm_buffer *buffer);
