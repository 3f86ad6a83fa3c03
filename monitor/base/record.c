// SPDX-License-Identifier: BSD-2-Clause
/* Publishes the process's record in a memfd. If that fails, the record stays private. */
#include "record.h"

#include <errno.h>
#include <stdlib.h>

#include "sys.h"

static struct mm_record unpublished;
static struct mm_record *record = &unpublished;
struct mm_stats *mm_stats = &unpublished.stats;

/* Held only so that "fi_memmon stat" can find it. */
static struct mm_fd records_fd;

/* A write beyond RLIMIT_FSIZE would kill the program. */
static bool has_room(int fd, size_t records)
{
	off_t size = lseek(fd, 0, SEEK_END);
	struct rlimit limit;

	return size >= 0 && !getrlimit(RLIMIT_FSIZE, &limit) &&
	       limit.rlim_cur >= (rlim_t)size + records * mm_record_stride();
}

/* Takes over `fd`, appends `content` and maps it, at `where` unless that is NULL. */
static struct mm_record *join(int fd, size_t room, const void *content, void *where)
{
	long stride = (long)mm_record_stride(), ret = -ENOSPC;

	if (fd < 0 || mm_fd_adopt(&records_fd, fd))
		return NULL;
	fd = records_fd.fd;
	if (has_room(fd, room) && mm_syscall(SYS_write, fd, content, stride) == stride)
		ret = mm_mmap((uintptr_t)where, (size_t)stride, PROT_READ | PROT_WRITE,
			      MAP_SHARED | (where ? MAP_FIXED : 0), fd,
			      lseek(fd, 0, SEEK_CUR) - stride);
	if (!mm_failed(ret))
		return (struct mm_record *)ret;
	mm_fd_close(&records_fd);
	return NULL;
}

static struct mm_record *publish(const struct mm_record *content, void *where)
{
	const char *link = secure_getenv(MM_RECORDS_VARIABLE);
	struct mm_record *padded = mm_map(mm_record_stride()), *mapped = NULL;

	if (!padded)
		return NULL;
	memcpy(padded, content, sizeof(*content));
	if (mm_memfd_is(link, MM_RECORDS_NAME))
		mapped = join(
			(int)mm_syscall(SYS_openat, AT_FDCWD, link, O_RDWR | O_APPEND | O_CLOEXEC),
			MM_RECORDS_HEADROOM, padded, where);
	if (!mapped)
		mapped = join(mm_memfd_create(MM_RECORDS_NAME), 1, padded, where);
	mm_syscall(SYS_munmap, padded, mm_record_stride());
	return mapped;
}

static void publish_first(void)
{
	int saved_errno = errno;

	mm_record_identify(&unpublished);
	unpublished.pinned_limit = mm_memlock_limit();
	record = publish(&unpublished, NULL) ?: &unpublished;
	mm_stats = &record->stats;
	errno = saved_errno;
}

bool mm_record_is_own(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, publish_first);
	return record->pid == getpid();
}

/* The child's record takes the address of its parent's, so copies of the pointer stay right. */
static void leave_parent(void)
{
	static struct mm_record copy;

	memcpy(&copy, record, sizeof(copy));
	memset(&copy.stats, 0, offsetof(struct mm_stats, sources));
	mm_record_identify(&copy);
	copy.forked = true;
	copy.vm_pin = 0;
	mm_fd_close(&records_fd);
	if (record != &unpublished) {
		if (publish(&copy, record))
			return;
		if (mm_failed(mm_syscall(SYS_mmap, record, mm_record_stride(),
					 PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1))) {
			record = &unpublished;
			mm_stats = &record->stats;
		}
	}
	memcpy(record, &copy, sizeof(copy));
}

/* memmon_private_record() has made the child's record, so its first mm_stats_reset() keeps it. */
static bool left_early;

void mm_stats_reset(void)
{
	/* In a new namespace, a child can have its parent's pid. */
	static bool was_reset;

	if (!mm_record_is_own() || (was_reset && !left_early))
		leave_parent();
	left_early = false;
	was_reset = true;
}

struct mm_record *memmon_private_record(void)
{
	if (!mm_record_is_own()) {
		leave_parent();
		left_early = true;
	}
	return record;
}

struct mm_stats *memmon_private_stats(void)
{
	return mm_stats;
}
