// SPDX-License-Identifier: BSD-2-Clause
#include "node.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool folder_holds(const char *path, const char *pattern)
{
	DIR *folder = opendir(path);
	bool found = false;

	if (!folder)
		return false;
	for (const struct dirent *entry; !found && (entry = readdir(folder));)
		found = !fnmatch(pattern, entry->d_name, 0);
	closedir(folder);
	return found;
}

bool mm_node_has_hfi1(void)
{
	return folder_holds("/sys/class/infiniband", "hfi1*") || folder_holds("/dev", "hfi1_*");
}

bool mm_node_has_kdreg2(void)
{
	int fd = open("/dev/kdreg2", O_RDWR | O_CLOEXEC);

	return fd >= 0 && !close(fd);
}

bool mm_node_separate_verbs(const char *path)
{
	bool listed = path && *path, found = false;
	char *copy, *rest;
	Dl_info self;

	/* Without a path, libfabric looks in the folder where it found us. */
	if (!listed && !dladdr(mm_node_separate_verbs, &self))
		return false;
	copy = strdup(listed ? path + (*path == '@') : self.dli_fname);
	rest = copy && !listed ? dirname(copy) : copy;
	while (rest && !found)
		found = folder_holds(strsep(&rest, ":"), "libverbs*-fi.so");
	free(copy);
	return found;
}
