// SPDX-License-Identifier: BSD-2-Clause
#include "board.h"

#include <errno.h>
#include <stdlib.h>

#include "report/format.h"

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
	/* Not getpid(): /proc may belong to another namespace. */
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
		mm_refuse("cannot read /proc/self: %s", strerror(errno));
	link = mm_format("/proc/%s/fd/%d", self, fd);
	setenv(variable, link, 1);
	free(link);
	return fd;
}

int mm_board_create(void)
{
	return mm_share(MM_BOARD_NAME, MM_BOARD_VARIABLE);
}

json_t *mm_board_read(int fd, long pid, size_t *other_versions)
{
	static struct mm_record record;
	json_t *reports = mm_need(json_array());

	for (off_t at = 0; pread(fd, &record, sizeof(record), at) == sizeof(record);
	     at += (off_t)mm_record_stride()) {
		if (strncmp(record.magic, MM_RECORD_MAGIC, sizeof(record.magic)) != 0)
			++*other_versions;
		else if (!pid || record.pid == pid)
			json_array_append_new(reports, mm_report_of(&record));
	}
	return reports;
}
