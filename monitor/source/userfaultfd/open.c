// SPDX-License-Identifier: BSD-2-Clause
/* Gets a userfaultfd that can report releases, from whatever kernel this is. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "uffd.h"

#define NEEDED \
	(UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP | \
	 UFFD_FEATURE_PAGEFAULT_FLAG_WP)

/* What is lacking, if the error means a shortage; else NULL. */
static const char *shortage(long error)
{
	switch (error) {
	case -EMFILE:
	case -ENFILE:
		return "no descriptor is free";
	case -ENOMEM:
		return "out of memory";
	case -EAGAIN:
		return "no thread can be started";
	default:
		return NULL;
	}
}

struct mm_uffd_failure mm_uffd_fail(long error, const char *why)
{
	return (struct mm_uffd_failure){ shortage(error) ?: why, MM_BROKEN, shortage(error) };
}

static long create(void)
{
	const int flags = O_CLOEXEC | O_NONBLOCK;
	long fd = mm_syscall(SYS_userfaultfd, flags | MM_UFFD_USER_MODE_ONLY), device, other;

	if (fd == -EINVAL)
		fd = mm_syscall(SYS_userfaultfd, flags);
	if (fd >= 0)
		return fd;
	device = mm_syscall(SYS_openat, AT_FDCWD, "/dev/userfaultfd", O_RDWR | O_CLOEXEC);
	if (device < 0)
		return shortage(device) ? device : fd;
	other = mm_syscall(SYS_ioctl, device, MM_USERFAULTFD_IOC_NEW, flags);
	mm_syscall(SYS_close, device);
	return other >= 0 || shortage(other) ? other : fd;
}

static struct mm_uffd_failure explain(int error)
{
	switch (error) {
	case -ENOSYS:
		return (struct mm_uffd_failure){ "the kernel or a sandbox does not offer it",
						 MM_FORBIDDEN };
	case -EPERM:
	case -EACCES:
		return (struct mm_uffd_failure){
			"forbidden by a sandbox or by vm.unprivileged_userfaultfd=0", MM_FORBIDDEN
		};
	default:
		return mm_uffd_fail(error, "the kernel refused to set it up");
	}
}

/*
 * After closefrom(), a low number would be the next one that the program gets. A higher one than
 * this would make the descriptor table grow for little.
 */
static long move_up(long fd)
{
	struct rlimit limit = { 0 };
	long high;

	if (fd < 0 || getrlimit(RLIMIT_NOFILE, &limit))
		return fd;
	high = mm_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, mm_min(limit.rlim_cur, 1024) * 63 / 64);
	if (high < 0)
		return fd;
	mm_syscall(SYS_close, fd);
	return high;
}

/* UFFDIO_API works once for a descriptor, so asking which features there are uses one up. */
static int open_with(struct mm_fd *fd, uint64_t *features)
{
	struct uffdio_api api = { .api = UFFD_API, .features = *features };
	int ret = mm_fd_adopt(fd, *features ? move_up(create()) : create());

	if (ret)
		return ret;
	ret = (int)mm_syscall(SYS_ioctl, fd->fd, UFFDIO_API, &api);
	if (ret || !*features)
		mm_fd_close(fd);
	*features = api.features;
	return ret;
}

struct mm_uffd_failure mm_uffd_open(struct mm_fd *fd, uint64_t *features)
{
	uint64_t wanted;
	int ret;

	*features = 0;
	ret = open_with(fd, features);
	if (ret)
		return explain(ret);
	/*
	 * Missing mode makes page faults wait for the reader, and hangs system calls that take one.
	 */
	if (!(*features & UFFD_FEATURE_PAGEFAULT_FLAG_WP))
		return (struct mm_uffd_failure){
			"the kernel has no write-protect mode (Linux 5.7; 6.10 on Arm)",
			MM_OLD_KERNEL
		};
	if ((*features & NEEDED) != NEEDED)
		return (struct mm_uffd_failure){
			"the kernel does not report unmap, remove and remap events", MM_OLD_KERNEL
		};
	/*
	 * Never UFFD_FEATURE_WP_ASYNC, which admits any file: when such a mapping merges with its
	 * neighbour, UFFDIO_UNREGISTER can visit it twice, and Linux 6.12 then hits a BUG_ON().
	 */
	wanted = NEEDED | (*features & MM_UFFD_WP_HUGETLBFS_SHMEM);
	ret = open_with(fd, &wanted);
	return ret ? explain(ret) : (struct mm_uffd_failure){ NULL, MM_RUNNING };
}
