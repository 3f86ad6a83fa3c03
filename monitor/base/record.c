// SPDX-License-Identifier: BSD-2-Clause
/* Publishes the process's record in a memfd. If that fails, the record stays private. */
#include "record.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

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

static uint64_t memlock_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) ? UINT64_MAX : limit.rlim_cur;
}

static void publish_first(void)
{
	int saved_errno = errno;

	mm_record_identify(&unpublished);
	unpublished.pinned_limit = memlock_limit();
	record = publish(&unpublished, NULL) ?: &unpublished;
	mm_stats = &record->stats;
	errno = saved_errno;
}

struct mm_record *memmon_private_record(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, publish_first);
	return record->pid == getpid() ? record : NULL;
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

/* own_record() has made the child's record, so the child's first mm_stats_reset() keeps it. */
static bool left_early;

void mm_stats_reset(void)
{
	/* In a new namespace, a child can have its parent's pid. */
	static bool was_reset;

	if (!memmon_private_record() || (was_reset && !left_early))
		leave_parent();
	left_early = false;
	was_reset = true;
}

const void *memmon_private_claim_libfabric(const void *base, const char *path, uint32_t version)
{
	static const void *_Atomic first;
	const void *earlier = NULL;

	if (!atomic_compare_exchange_strong(&first, &earlier, base))
		return earlier;
	/* This does not publish the record, so that a memmon that is off holds no descriptor. */
	snprintf(record->libfabric, sizeof(record->libfabric), "%s", path);
	record->libfabric_version = version;
	return NULL;
}

/* A child that was forked before libfabric started needs a record of its own to note anything. */
static struct mm_record *own_record(void)
{
	if (!memmon_private_record()) {
		leave_parent();
		left_early = true;
	}
	return record;
}

void memmon_private_note_role(enum mm_role role, const char *why)
{
	uint32_t before = own_record()->role;

	/* kdreg2 counts as safe, and must not hide a second copy of libfabric that is not. */
	if (before > MM_ROLE_MONITOR &&
	    (before != MM_ROLE_KDREG2 || role != MM_ROLE_SECOND_LIBFABRIC))
		return;
	snprintf(record->why, sizeof(record->why), "%s", why);
	record->role = role;
}

void memmon_private_note_domain(void)
{
	own_record()->started = true;
	record->pinned_limit = memlock_limit();
}

void memmon_private_note_trace(void)
{
	own_record()->traced = true;
}

void memmon_private_note_pinned(void)
{
	static const char label[] = "\nVmPin:";
	long fd = mm_syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
	char status[2048] = "";
	const char *line;

	if (fd < 0)
		return;
	mm_syscall(SYS_read, fd, status, sizeof(status) - 1);
	mm_syscall(SYS_close, fd);
	line = strstr(status, label);
	if (line && memmon_private_record()) {
		uint64_t bytes = 1024 * strtoull(line + strlen(label), NULL, 10);

		record->vm_pin = bytes > record->vm_pin ? bytes : record->vm_pin;
		record->pinned_limit = memlock_limit();
	}
}
