/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel, reached past libc. memmon's own calls must not enter its hooks or anyone else's,
 * and must leave errno alone. All but thread.c and mm_mutex_lock() is safe in a hook.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <time.h>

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

/* In nanoseconds. The vDSO answers CLOCK_MONOTONIC_COARSE whatever the clock source. */
static inline long mm_time(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MM_MILLISECOND + now.tv_nsec;
}

/* Tells the calling thread from all others, as pthread_self() does but without a call. */
static inline uintptr_t mm_thread_id(void)
{
#ifdef __x86_64__
	uintptr_t self;

	__asm__("mov %%fs:0, %0" : "=r"(self));
	return self;
#else
	return (uintptr_t)pthread_self();
#endif
}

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

/* Reads the start of a file in /proc or /sys, and terminates it. Returns false if it cannot. */
bool mm_read_text(const char *path, char *text, size_t size);

/* The number that a file in /proc or /sys starts with, or `fallback`. */
size_t mm_read_number(const char *path, size_t fallback);

/* thread.c: starts a thread that takes none of the program's signals. */
int mm_thread_start(pthread_t *thread, void *(*run)(void *), void *arg);

bool mm_main_thread_ended(void);

/*
 * For a thread that is about to end, and may be the last. That one runs the program's exit
 * handlers, which expect a usual stack, and signals; so a thread that has both outlasts the caller.
 */
void mm_thread_hand_over(void);

/*
 * Gives the calling thread a descriptor table of its own, with only `kept` in it, or with -1 none.
 * It must not be the process's last thread, in which glibc runs the program's exit handlers.
 * A tool that wraps pthread_create() sees the thread close its copies of the descriptors.
 */
int mm_fd_isolate(int kept);

/*
 * Runs a function in a thread with an empty descriptor table, and waits for it. The program cannot
 * close what is opened there, and closing a file there drops none of its POSIX locks. Where there
 * can be no such thread, the caller's runs the function, with `apart` false, and can drop such
 * locks. That is so where close_range() and unshare() are both forbidden, as by Docker before 5.9.
 */
void mm_run_apart(void (*run)(void *arg, bool apart), void *arg);

/* A descriptor that the program may close, and whose number it may then reuse. */
struct mm_fd {
	_Atomic int fd; /* 0 when closed: the standard streams' numbers are never kept */
	_Atomic dev_t dev;
	_Atomic ino_t ino;
};

/* Takes the result of a call that opens a descriptor. */
int mm_fd_adopt(struct mm_fd *kept, long fd);
/* Whether it is any of memmon's, in one call: enough before an ioctl() that the others refuse. */
bool mm_fd_marked(int fd);
bool mm_fd_ours(struct mm_fd *kept);
void mm_fd_close(struct mm_fd *kept);

/*
 * libmemmon's locks, in the order in which a thread may take them.
 * monitor/README.md says what each protects.
 */
enum mm_lock_rank {
	MM_CALLBACK_LOCK,
	MM_CONTROL_LOCK,
	MM_FILES_LOCK,
	MM_TABLE_LOCK,
	MM_VMA_LOCK,
};

/* A mutex that a hook can use: it records its owner, and a waiter can time out. */
struct mm_mutex {
	_Atomic uint32_t contended; /* the futex that waiters sleep on */
	_Atomic uintptr_t owner; /* its mm_thread_id() */
};

void mm_mutex_lock(struct mm_mutex *mutex, enum mm_lock_rank rank);

/*
 * Fails if the caller is a signal handler that interrupted the owner, or after 50 ms without
 * progress: a garbage collector may have stopped the owner, and be the caller. Since it gives up,
 * it may be called out of order.
 */
bool mm_mutex_timedlock(struct mm_mutex *mutex, enum mm_lock_rank rank);

void mm_mutex_unlock(struct mm_mutex *mutex, enum mm_lock_rank rank);

/*
 * A MADV_WIPEONFORK page, which tells a child from its parent even where no fork handler ran. A
 * child has its parent's records but none of its threads. monitor/fork.c maintains this.
 */
struct mm_fork_page {
	_Atomic uint32_t generation; /* differs from every ancestor's; 0 until memmon is used */
	_Atomic uint32_t
		forks; /* in progress: no watch is made, no code patched, no callback run */
	struct mm_mutex control; /* the control lock, which a child thus finds unlocked */
	bool wiped_by_kernel; /* or else only by the fork handler */
};

extern struct mm_fork_page *_Atomic mm_fork_page;

static inline uint32_t mm_generation(void)
{
	struct mm_fork_page *page = atomic_load_explicit(&mm_fork_page, memory_order_acquire);

	/* Acquire: whoever sees a generation sees the records that were reset for it. */
	return atomic_load_explicit(&page->generation, memory_order_acquire);
}
