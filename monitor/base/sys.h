/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel, reached past libc. memmon's own calls must not enter its hooks or anyone else's,
 * and must leave errno alone. Everything here but mm_thread_start() is safe in a hook.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "range.h"
#include "syscall.h"

#define MM_SYSCALL_ARGS(nr, a, b, c, d, e, f, ...) \
	mm_syscall6(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define mm_syscall(...) MM_SYSCALL_ARGS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

#define mm_read_once(object) atomic_load_explicit(object, memory_order_relaxed)
#define mm_write_once(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

/*
 * ThreadSanitizer has no fences, and this one orders only what it cannot see: the
 * kernel's loads.
 */
#ifdef __SANITIZE_THREAD__
#define mm_load_fence() atomic_signal_fence(memory_order_acquire)
#else
#define mm_load_fence() atomic_thread_fence(memory_order_acquire)
#endif

#define MM_MILLISECOND 1000000L
#define MM_FOREVER (-1L)

extern size_t mm_page_size;

/* CLOCK_MONOTONIC_COARSE in nanoseconds, which takes no system call. */
long mm_coarse_time(void);

static inline struct mm_range mm_pages(uintptr_t addr, size_t len)
{
	return mm_range_round(addr, len, mm_page_size);
}

static inline bool mm_failed(long ret)
{
	return (unsigned long)ret > -4096UL;
}

long mm_mmap(uintptr_t addr, size_t len, int protection, int flags, int fd, off_t offset);

/* Zeroed private memory, or NULL. */
void *mm_map(size_t len);

/* Sleeps while the word holds `value`. Returns false if the time, in nanoseconds, ran out. */
bool mm_wait(_Atomic uint32_t *word, uint32_t value, long timeout);
void mm_wake(_Atomic uint32_t *word);
void mm_sleep(long nanoseconds);

/* The number that a file in /proc or /sys starts with, or `fallback`. */
size_t mm_read_number(const char *path, size_t fallback);

/* Starts a thread that takes none of the program's signals. */
int mm_thread_start(pthread_t *thread, void *(*run)(void *));

/* A descriptor that the program may close, and whose number it may then reuse. */
struct mm_fd {
	_Atomic int fd; /* 0 when closed: the standard streams' numbers are never kept */
	_Atomic dev_t dev;
	_Atomic ino_t ino;
};

/* Takes the result of a call that opens a descriptor. */
int mm_fd_adopt(struct mm_fd *kept, long fd);
bool mm_fd_ours(struct mm_fd *kept);
void mm_fd_close(struct mm_fd *kept);

/* A mutex that a hook can use: it records its owner, and a waiter can time out. */
struct mm_mutex {
	_Atomic uint32_t contended; /* the futex that waiters sleep on */
	_Atomic pthread_t owner;
};

void mm_mutex_lock(struct mm_mutex *mutex);

/*
 * Fails if the caller is a signal handler that interrupted the owner, or after 50 ms without
 * progress: a garbage collector may have stopped the owner, and be the caller.
 */
bool mm_mutex_timedlock(struct mm_mutex *mutex);

void mm_mutex_unlock(struct mm_mutex *mutex);

/* The kernel zeroes this in a child. */
struct mm_life {
	_Atomic uint32_t number; /* differs from every ancestor's; 0 before the start */
	_Atomic uint32_t
		forks; /* under way: no watch is made, no code patched and no callback run */
	pthread_mutex_t control; /* orders starting, stopping and new watches */
};

extern struct mm_life *_Atomic mm_life;

static inline uint32_t mm_generation(void)
{
	/* Acquire: whoever sees a number sees the records that were reset for it. */
	return atomic_load_explicit(&atomic_load_explicit(&mm_life, memory_order_acquire)->number,
				    memory_order_acquire);
}

/* Returns 0, -ENOMEM, or -ENOSYS if only a fork handler can tell a child what it is. */
int mm_life_init(void);
void mm_life_begin(void);
void mm_life_end(void);
