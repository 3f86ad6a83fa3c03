// SPDX-License-Identifier: BSD-2-Clause
/* Reads all of /proc/self/maps. Every kernel allows that; the time grows with the mappings. */
#include <errno.h>
#include <fcntl.h>

#include "base/base.h"
#include "vma.h"

/* A path and the fields before it. The rest of a longer line is dropped. */
#define MAX_LINE (PATH_MAX + 128)

static int read_lines(long fd, bool (*visit)(const struct mm_mapping *, void *), void *arg)
{
	char buffer[4096] = "", line[MAX_LINE];
	struct mm_mapping mapping;
	size_t used = 0;
	int ret = -ESRCH; /* the file is empty if its thread has ended */
	long len;

	while ((len = mm_syscall(SYS_read, fd, buffer, sizeof(buffer))) > 0) {
		ret = 0;
		for (long i = 0; i < len; i++) {
			if (buffer[i] != '\n') {
				if (used < sizeof(line) - 1)
					line[used++] = buffer[i];
				continue;
			}
			line[used] = '\0';
			used = 0;
			if (!mm_vma_parse(line, &mapping))
				return -EIO;
			if (!visit(&mapping, arg))
				return 0;
		}
	}
	return len ? (int)len : ret;
}

static int read_file(const char *path, bool (*visit)(const struct mm_mapping *, void *), void *arg)
{
	long fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	int ret;

	if (fd < 0)
		return (int)fd;
	ret = read_lines(fd, visit, arg);
	mm_syscall(SYS_close, fd);
	return ret;
}

/* qemu-user emulates only the first, which the main thread's end empties. */
int mm_vma_scan(bool (*visit)(const struct mm_mapping *, void *), void *arg)
{
	int ret = read_file("/proc/self/maps", visit, arg);

	return ret == -ESRCH ? read_file("/proc/thread-self/maps", visit, arg) : ret;
}

static bool count_one(const struct mm_mapping *mapping, void *count)
{
	++*(size_t *)count;
	return true;
}

size_t mm_vma_count(void)
{
	size_t count = 0;

	mm_vma_scan(count_one, &count);
	return count;
}
