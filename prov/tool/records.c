// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "tool.h"

json_t *mm_report_of(const struct mm_record *record)
{
	static char bytes[MM_REPORT_MAX];
	struct mm_text text = { bytes, sizeof(bytes) };

	mm_report_format(&text, record, NULL);
	return json_loads(bytes, 0, NULL);
}

int mm_share(const char *name, const char *variable)
{
	int first = mm_memfd_create(name);
	/* A standard stream may be closed, and messages must not land in the memfd. */
	int fd = first < 0 ? -1 : fcntl(first, F_DUPFD_CLOEXEC, 3);
	char self[16] = "", *link;

	if (fd < 0)
		mm_refuse("cannot create shared memory: %s", strerror(errno));
	close(first);
	/* getpid() would be wrong if /proc belongs to another namespace. */
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
		mm_refuse("cannot read /proc/self: %s", strerror(errno));
	link = mm_format("/proc/%s/fd/%d", self, fd);
	setenv(variable, link, 1);
	free(link);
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

size_t mm_records_visit(int fd, void (*visit)(const struct mm_record *record, void *arg), void *arg)
{
	static struct mm_record record;
	off_t at = 0, stride = (off_t)mm_record_stride();
	size_t others = 0;

	for (; pread(fd, &record, sizeof(record), at) == sizeof(record); at += stride) {
		if (strncmp(record.magic, MM_RECORD_MAGIC, sizeof(record.magic)) != 0)
			others++;
		else
			visit(&record, arg);
	}
	/* Another version's record may be shorter. */
	return others + (lseek(fd, 0, SEEK_END) % stride != 0);
}
