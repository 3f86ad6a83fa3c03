/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of userfaultfd's interface that old kernel headers lack. */
#pragma once

#include <linux/types.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#define MM_UFFD_USER_MODE_ONLY 1 /* Linux 5.11 */
#define MM_USERFAULTFD_IOC_NEW _IO(0xAA, 0x00) /* 6.1 */

#define MM_UFFD_MINOR_SHMEM (1ULL << 10) /* 5.14 */
#define MM_UFFD_WP_HUGETLBFS_SHMEM (1ULL << 12) /* 5.19 */

struct mm_uffd_writeprotect {
	struct uffdio_range range;
	__u64 mode;
};

struct mm_uffd_continue {
	struct uffdio_range range;
	__u64 mode;
	__s64 mapped;
};

#define MM_UFFDIO_WRITEPROTECT _IOWR(UFFDIO, 0x06, struct mm_uffd_writeprotect) /* 5.7 */
#define MM_UFFDIO_CONTINUE _IOWR(UFFDIO, 0x07, struct mm_uffd_continue) /* 5.13 */
