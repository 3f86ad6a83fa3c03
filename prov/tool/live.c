// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "summary.h"

#define PATH_SIZE 64

/* The next entry of a folder in /proc whose name is a number, or -1. */
static long next_number(DIR *folder)
{
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			return strtol(entry->d_name, NULL, 10);
	return -1;
}

static DIR *open_folder(long pid, const char *name)
{
	char path[PATH_SIZE];

	snprintf(path, sizeof(path), "/proc/%ld/%s", pid, name);
	return opendir(path);
}

static bool starts(const char *line, const char *label)
{
	return !strncmp(line, label, strlen(label));
}

struct status {
	long pid, own_pid; /* the second differs in a container. Both are 0 for a zombie. */
	int64_t pinned;
};

static struct status read_status(long tid)
{
	FILE *file = fopen(mm_phrase("/proc/%ld/status", tid), "re");
	struct status status = { 0 };
	char line[512];

	while (file && fgets(line, sizeof(line), file) && !starts(line, "State:\tZ")) {
		if (starts(line, "Tgid:\t"))
			status.pid = status.own_pid = strtol(strrchr(line, '\t'), NULL, 10);
		else if (starts(line, "NStgid:\t"))
			status.own_pid = strtol(strrchr(line, '\t'), NULL, 10);
		else if (starts(line, "VmPin:\t"))
			status.pinned = 1024 * strtoll(strrchr(line, '\t'), NULL, 10);
	}
	if (file)
		fclose(file);
	return status;
}

struct search {
	struct status status;
	struct mm_record record;
};

/* The last record wins. Older ones are from before an exec(), or of a process that had this pid. */
static void match_pid(const struct mm_record *record, void *arg)
{
	struct search *search = arg;

	if (record->pid == search->status.own_pid)
		memcpy(&search->record, record, sizeof(*record));
}

static int read_records(struct mm_processes *list, long pid, long number)
{
	struct mm_process *process;
	static struct search search;
	char link[PATH_SIZE];
	int fd, ret;

	snprintf(link, sizeof(link), "/proc/%ld/fd/%ld", pid, number);
	errno = 0;
	if (!mm_memfd_is(link, MM_RECORDS_NAME))
		return errno == EACCES ? -EACCES : -ENODATA;
	fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return errno == EACCES ? -EACCES : -ENODATA;
	search.status = read_status(pid);
	search.record.pid = 0;
	ret = mm_records_visit(fd, match_pid, &search);
	close(fd);
	if (ret || !search.record.pid)
		return ret ?: -ENODATA;
	search.record.pid = (int32_t)pid;
	if (search.record.vm_pin < (uint64_t)search.status.pinned)
		search.record.vm_pin = (uint64_t)search.status.pinned;
	process = mm_processes_add_record(list, &search.record);
	if (process)
		process->pinned_now = search.status.pinned;
	return 0;
}

int mm_live_add(struct mm_processes *list, long pid)
{
	DIR *descriptors = open_folder(pid, "fd");
	int ret = descriptors ? -ENODATA : -errno;

	for (long number; ret == -ENODATA && (number = next_number(descriptors)) >= 0;)
		ret = read_records(list, pid, number);
	if (descriptors)
		closedir(descriptors);
	return ret && !read_status(pid).pid ? -ESRCH : ret;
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

static bool has_open_device(long pid)
{
	DIR *descriptors = open_folder(pid, "fd");
	bool found = false;

	for (long number; !found && (number = next_number(descriptors)) >= 0;) {
		char link[PATH_SIZE], target[PATH_SIZE] = "";

		snprintf(link, sizeof(link), "/proc/%ld/fd/%ld", pid, number);
		found = readlink(link, target, sizeof(target) - 1) > 0 &&
			(strstr(target, "/dev/infiniband/uverbs") || strstr(target, "/dev/cxi"));
	}
	if (descriptors)
		closedir(descriptors);
	return found;
}

static bool maps_libfabric(long pid)
{
	char path[PATH_SIZE], line[512];
	bool found = false;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%ld/maps", pid);
	maps = fopen(path, "re");
	while (maps && !found && fgets(line, sizeof(line), maps))
		found = strstr(line, "/libfabric");
	if (maps)
		fclose(maps);
	return found;
}

struct mm_runs mm_live_add_all(struct mm_processes *list)
{
	DIR *processes = opendir("/proc");
	struct mm_runs without = { 0 };

	if (!processes)
		mm_refuse("cannot read /proc: %s", strerror(errno));
	for (long pid; (pid = next_number(processes)) >= 0;) {
		int ret = mm_live_add(list, pid);

		if (ret == -EFBIG)
			mm_complain("pid %ld: %s", pid, mm_live_explain(ret));
		else if (ret && has_open_device(pid) && maps_libfabric(pid))
			mm_runs_add(&without, pid, pid + 1);
		list->incomplete |= ret == -EFBIG || without.count;
	}
	closedir(processes);
	mm_runs_finish(&without);
	return without;
}

/* The kernel names the thread that registered a region. Most regions follow one of the same. */
static void add_region(long tid, int64_t bytes, void *arg)
{
	const struct mm_processes *list = arg;
	static long last_tid, pid;

	if (tid != last_tid)
		pid = read_status(last_tid = tid).pid;
	for (size_t i = 0; i < list->count; i++) {
		if (list->at[i]->pid != pid)
			continue;
		list->at[i]->regions++;
		mm_add(&list->at[i]->region_bytes, bytes);
	}
}

const char *mm_live_count_regions(struct mm_processes *list)
{
	const char *why = mm_regions_visit(add_region, list);

	for (size_t i = 0; why && i < list->count; i++)
		list->at[i]->regions = list->at[i]->region_bytes = MM_NONE;
	return why;
}
