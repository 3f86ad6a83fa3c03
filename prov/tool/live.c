// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "tool.h"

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

/* The pid that the process knows itself by, which differs in a container. 0 for a zombie. */
static long own_pid(long pid)
{
	char path[PATH_SIZE], line[512];
	FILE *status;

	snprintf(path, sizeof(path), "/proc/%ld/status", pid);
	status = fopen(path, "re");
	if (!status)
		return 0;
	while (pid && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, "State:\tZ", strlen("State:\tZ")))
			pid = 0;
		else if (!strncmp(line, "NStgid:\t", strlen("NStgid:\t")))
			pid = strtol(strrchr(line, '\t'), NULL, 10);
	}
	fclose(status);
	return pid;
}

struct search {
	long pid;
	json_t *report;
};

/* The last record wins. Older ones are from before an exec(), or of a process that had this pid. */
static void match_pid(const struct mm_record *record, void *arg)
{
	struct search *search = arg;

	if (record->pid != search->pid)
		return;
	json_decref(search->report);
	search->report = mm_report_of(record);
}

static int read_records(long pid, long number, json_t **report)
{
	struct search search = { 0 };
	char link[PATH_SIZE];
	size_t other_versions;
	int fd;

	snprintf(link, sizeof(link), "/proc/%ld/fd/%ld", pid, number);
	errno = 0;
	if (!mm_memfd_is(link, MM_RECORDS_NAME))
		return errno == EACCES ? -EACCES : -ENODATA;
	search.pid = own_pid(pid);
	fd = search.pid ? open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
	if (fd < 0)
		return search.pid && errno == EACCES ? -EACCES : -ENODATA;
	other_versions = mm_records_visit(fd, match_pid, &search);
	close(fd);
	*report = search.report;
	if (!*report)
		return other_versions ? -EPROTO : -ENODATA;
	return json_object_set_new(*report, "pid", json_integer(pid)) ? -ENOMEM : 0;
}

int mm_live_report(long pid, json_t **report)
{
	DIR *descriptors = open_folder(pid, "fd");
	int ret = descriptors ? -ENODATA : -errno;

	for (long number; ret == -ENODATA && (number = next_number(descriptors)) >= 0;)
		ret = read_records(pid, number, report);
	if (descriptors)
		closedir(descriptors);
	return ret && !own_pid(pid) ? -ESRCH : ret;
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

json_t *mm_live_reports(json_t *without)
{
	json_t *reports = mm_need(json_array()), *report = NULL;
	DIR *processes = opendir("/proc");

	if (!processes)
		mm_refuse("cannot read /proc: %s", strerror(errno));
	for (long pid; (pid = next_number(processes)) >= 0;)
		if (!mm_live_report(pid, &report))
			json_array_append_new(reports, report);
		else if (has_open_device(pid) && maps_libfabric(pid))
			json_array_append_new(without, json_integer(pid));
	closedir(processes);
	return reports;
}

void mm_live_add_regions(json_t *report, const json_t *threads)
{
	static const char *const keys[] = { "regions", "region_bytes" };
	DIR *tasks = threads ? open_folder((long)mm_get_number(report, "pid"), "task") : NULL;

	for (size_t i = 0; i < MM_COUNT(keys); i++)
		json_object_set_new(report, keys[i], tasks ? json_integer(0) : json_null());
	for (long tid; (tid = next_number(tasks)) >= 0;) {
		char key[24];

		snprintf(key, sizeof(key), "%ld", tid);
		for (size_t i = 0; i < MM_COUNT(keys); i++)
			mm_add_number(report, keys[i],
				      mm_get_number(json_object_get(threads, key), keys[i]));
	}
	if (tasks)
		closedir(tasks);
}
