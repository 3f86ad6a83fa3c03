// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "tool.h"

const char *mm_report_of(const struct mm_record *record)
{
	static char bytes[MM_REPORT_MAX];
	struct mm_text text = { bytes, sizeof(bytes) };

	mm_report_format(&text, record, NULL);
	return bytes;
}

int mm_share(const char *name, const char *variable)
{
	int first = mm_memfd_create(name);
	/* A standard stream may be closed, and messages must not land in the memfd. */
	int fd = first < 0 ? -1 : fcntl(first, F_DUPFD_CLOEXEC, 3);
	char self[16] = "";

	if (fd < 0)
		mm_refuse("cannot create shared memory: %s", strerror(errno));
	close(first);
	/* getpid() would be wrong if /proc belongs to another namespace. */
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
		mm_refuse("cannot read /proc/self: %s", strerror(errno));
	setenv(variable, mm_phrase("/proc/%s/fd/%d", self, fd), 1);
	return fd;
}

bool mm_records_fit(void)
{
	size_t needed = MM_RECORDS_HEADROOM * mm_record_stride();
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur >= needed)
		return true;
	mm_complain("collecting processes' statistics needs a file size limit (ulimit -f) above "
		    "%zu bytes",
		    needed);
	return false;
}

int mm_records_create(void)
{
	return mm_share(MM_RECORDS_NAME, MM_RECORDS_VARIABLE);
}

int mm_records_visit(int fd, void (*visit)(const struct mm_record *record, void *arg), void *arg)
{
	static struct mm_record record;
	off_t stride = (off_t)mm_record_stride(), end = lseek(fd, 0, SEEK_END);

	if (end > MM_MAX_RECORDS * stride)
		return -EFBIG;
	for (off_t at = 0; at < end; at += stride) {
		if (pread(fd, &record, sizeof(record), at) != sizeof(record) || !record.magic[0])
			break;
		if (!strncmp(record.magic, MM_RECORD_MAGIC, sizeof(record.magic)))
			visit(&record, arg);
	}
	return 0;
}
