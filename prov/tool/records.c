// SPDX-License-Identifier: BSD-2-Clause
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
		mm_refuse("cannot create shared memory: %m");
	close(first);
	/* getpid() would be wrong if /proc belongs to another namespace. */
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
		mm_refuse("cannot read /proc/self: %m");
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

int mm_records_next(int fd, struct mm_record *record)
{
	off_t stride = (off_t)mm_record_stride();
	struct stat status;

	if (!fstat(fd, &status) && status.st_size > MM_MAX_RECORDS * stride)
		return -EFBIG;
	while (read(fd, record, sizeof(*record)) == sizeof(*record) && record->magic[0]) {
		lseek(fd, stride - (off_t)sizeof(*record), SEEK_CUR);
		if (!strncmp(record->magic, MM_RECORD_MAGIC, sizeof(record->magic)))
			return 1;
	}
	return 0;
}
