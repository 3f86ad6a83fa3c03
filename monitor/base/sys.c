// SPDX-License-Identifier: BSD-2-Clause
#include "sys.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * epoll, eventfd, inotify and, before Linux 5.12, userfaultfd share one inode. So memmon's
 * descriptors also carry a signal number from F_SETSIG, which is never sent.
 */
#define MARK SIGURG

size_t mm_page_size;

static struct mm_fork_page before_first_use;
struct mm_fork_page *_Atomic mm_fork_page = &before_first_use;

__attribute__((constructor)) static void find_page_size(void)
{
	mm_page_size = (size_t)getpagesize();
}

void __tsan_init(void) __attribute__((weak, visibility("default")));

long mm_mmap(uintptr_t addr, size_t len, int protection, int flags, int fd, off_t offset)
{
	int saved = errno;
	long ret;

	if (!__tsan_init)
		return mm_syscall(SYS_mmap, addr, len, protection, flags, fd, offset);
	/* ThreadSanitizer must see it, or would hold our accesses against the last tenant's. */
	ret = (long)mmap((void *)addr, len, protection, flags, fd, offset);
	if (ret == -1)
		ret = -errno;
	errno = saved;
	return ret;
}

void *mm_map(size_t len)
{
	long ret = mm_mmap(0, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return mm_failed(ret) ? NULL : (void *)ret;
}

bool mm_wait(_Atomic uint32_t *word, uint32_t value, long timeout)
{
	long deadline, ret = -EINTR;

	if (timeout == MM_FOREVER) {
		mm_syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
		return true;
	}
	deadline = mm_time(CLOCK_MONOTONIC) + timeout;
	while (ret == -EINTR && timeout > 0) {
		struct timespec limit = { timeout / 1000000000, timeout % 1000000000 };

		ret = mm_syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &limit);
		if (ret == -EINTR)
			timeout = deadline - mm_time(CLOCK_MONOTONIC);
	}
	return (ret != -ETIMEDOUT && ret != -EINTR) || *word != value;
}

void mm_wake(_Atomic uint32_t *word)
{
	mm_syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void mm_sleep(long nanoseconds)
{
	_Atomic uint32_t never = 0;

	mm_wait(&never, 0, nanoseconds);
}

bool mm_read_text(const char *path, char *text, size_t size)
{
	long fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), len;

	memset(text, 0, size);
	if (fd < 0)
		return false;
	len = mm_syscall(SYS_read, fd, text, size - 1);
	mm_syscall(SYS_close, fd);
	return len > 0;
}

size_t mm_read_number(const char *path, size_t fallback)
{
	size_t number = 0;
	char text[32];

	mm_read_text(path, text, sizeof(text));
	for (const char *c = text; *c >= '0' && *c <= '9'; c++)
		number = number * 10 + (size_t)(*c - '0');
	return number ? number : fallback;
}

int mm_fd_adopt(struct mm_fd *kept, long fd)
{
	struct stat st = { 0 };
	long ret;

	if (fd >= 0 && fd <= 2) {
		long low = fd;

		fd = mm_syscall(SYS_fcntl, low, F_DUPFD_CLOEXEC, 3);
		mm_syscall(SYS_close, low);
	}
	if (fd < 0)
		return (int)fd;
	mm_syscall(SYS_fcntl, fd, F_SETSIG, MARK);
	ret = mm_syscall(SYS_fstat, fd, &st);
	if (ret) {
		mm_syscall(SYS_close, fd);
		return (int)ret;
	}
	kept->dev = st.st_dev;
	kept->ino = st.st_ino;
	kept->fd = (int)fd;
	return 0;
}

bool mm_fd_marked(int fd)
{
	return fd > 0 && mm_syscall(SYS_fcntl, fd, F_GETSIG) == MARK;
}

bool mm_fd_ours(struct mm_fd *kept)
{
	struct stat st = { 0 };
	int fd = kept->fd;

	return fd && !mm_syscall(SYS_fstat, fd, &st) && st.st_dev == kept->dev &&
	       st.st_ino == kept->ino && mm_fd_marked(fd);
}

void mm_fd_close(struct mm_fd *kept)
{
	int fd = mm_fd_ours(kept) ? kept->fd : 0;

	kept->fd = 0;
	if (fd)
		mm_syscall(SYS_close, fd);
}
