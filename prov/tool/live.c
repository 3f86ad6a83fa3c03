// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>

#include "summary.h"

/* The next entry of a folder in /proc whose name is a number, or -1. */
static long next_number(DIR *folder)
{
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			return strtol(entry->d_name, NULL, 10);
	return -1;
}

static const char *read_file(long pid, const char *name)
{
	return mm_read_all(fopen(mm_phrase("/proc/%ld/%s", pid, name), "re"));
}

/* The last number in a line of /proc/PID/status, or 0. */
static long field(const char *status, const char *name)
{
	const char *line = strstr(status, mm_phrase("\n%s:\t", name));

	return line ? strtol(memrchr(line + 1, '\t', strcspn(line + 1, "\n")), NULL, 10) : 0;
}

static int read_records(struct mm_processes *list, long pid, const char *link)
{
	static struct mm_record record, last;
	const char *status = read_file(pid, "status");
	/* In a container, a process knows itself by another pid. */
	long own_pid = field(status, "NStgid") ?: pid, pinned = 1024 * field(status, "VmPin");
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), ret;
	struct mm_process *process;

	if (fd < 0)
		return errno == EACCES ? -EACCES : -ENODATA;
	last.pid = 0;
	/* Older records are from before an exec(), or of a process that had this pid. */
	while ((ret = mm_records_next(fd, &record)) > 0)
		if (record.pid == own_pid)
			memcpy(&last, &record, sizeof(last));
	close(fd);
	if (ret || !last.pid)
		return ret ?: -ENODATA;
	last.pid = (int32_t)pid;
	last.vm_pin = mm_max(last.vm_pin, (uint64_t)pinned);
	process = mm_processes_add_record(list, &last);
	if (process)
		process->figures[MM_PINNED_NOW] = pinned;
	return 0;
}

int mm_live_add(struct mm_processes *list, long pid)
{
	DIR *descriptors = opendir(mm_phrase("/proc/%ld/fd", pid));
	int ret = descriptors ? -ENODATA : -errno;
	bool has_device = false;
	const char *status;

	for (long number;
	     descriptors && ret == -ENODATA && (number = next_number(descriptors)) >= 0;) {
		char link[64], target[64] = "";

		snprintf(link, sizeof(link), "/proc/%ld/fd/%ld", pid, number);
		if (readlink(link, target, sizeof(target) - 1) < 0 && errno == EACCES)
			ret = -EACCES;
		else if (!strcmp(target, "/memfd:" MM_RECORDS_NAME " (deleted)"))
			ret = read_records(list, pid, link);
		has_device |=
			strstr(target, "/dev/infiniband/uverbs") || strstr(target, "/dev/cxi");
	}
	if (descriptors)
		closedir(descriptors);
	if (!ret)
		return 0;
	if (has_device && strstr(read_file(pid, "maps"), "/libfabric"))
		mm_runs_add(&list->without, pid, pid + 1);
	status = read_file(pid, "status");
	return !*status || strstr(status, "\nState:\tZ") ? -ESRCH : ret;
}

const char *mm_live_explain(int error)
{
	switch (error) {
	case -ESRCH:
		return "there is no such process";
	case -EACCES:
		return "you may not inspect it; be its user, or root";
	case -ENODATA:
		return "it has no statistics: it has not loaded memmon, has another version, has "
		       "switched it off, or has closed memmon's descriptor";
	case -EFBIG:
		return mm_phrase("its statistics are past the limit of %d records", MM_MAX_RECORDS);
	default:
		return strerror(-error);
	}
}

void mm_live_add_all(struct mm_processes *list)
{
	DIR *processes = opendir("/proc");

	if (!processes)
		mm_refuse("cannot read /proc: %m");
	for (long pid; (pid = next_number(processes)) >= 0;) {
		int ret = mm_live_add(list, pid);

		if (ret == -EFBIG)
			mm_complain("pid %ld: %s", pid, mm_live_explain(ret));
		list->incomplete |= ret == -EFBIG || list->without.count;
	}
	closedir(processes);
}

/* The kernel names the thread that registered a region. Most regions follow one of the same. */
void mm_live_add_region(const struct mm_processes *list, long tid, int64_t bytes)
{
	static long last_tid, pid;

	if (tid != last_tid)
		pid = field(read_file(last_tid = tid, "status"), "Tgid");
	for (size_t i = 0; i < list->count; i++) {
		if (list->at[i]->pid != pid)
			continue;
		list->at[i]->regions++;
		mm_add(&list->at[i]->region_bytes, bytes);
	}
}
