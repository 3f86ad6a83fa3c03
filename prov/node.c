// SPDX-License-Identifier: BSD-2-Clause
/* Looks for the devices that keep memmon from being a cache's monitor. */
#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "provider.h"

/* efa sizes its cache by the registrations that the device allows. */
#define EFA_COUNT 262144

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

static bool has_efa(void)
{
	return !access("/sys/module/efa", F_OK) || folder_holds("/sys/class/infiniband", "efa*");
}

const char *mm_node_other_provider(void)
{
	if (has_efa())
		return "efa";
	if (folder_holds("/sys/class/cxi", "cxi*") || folder_holds("/dev", "cxi[0-9]*"))
		return "cxi";
	return folder_holds("/dev", "klpp[0-9]*") ? "lpp" : NULL;
}

size_t mm_node_efa_cache_count(void)
{
	const char *setting = getenv("FI_EFA_MR_MAX_CACHED_COUNT");
	size_t count = setting ? strtoul(setting, NULL, 0) : 0;

	return count || !has_efa() ? count : EFA_COUNT;
}

/*
 * libfabric has no call that names its monitor, so this follows ofi_monitors_init(). The texts are
 * a log message that only a build with kdreg2 has, and the help of FI_MR_CACHE_MONITOR. That help
 * says "Userfaultfd" unless a default was configured; from 2.4, kdreg2 is then the default.
 * The version does not tell who has kdreg2: HPE's SHS 12 does, and calls itself 1.22.
 */
bool mm_node_uses_kdreg2(const char *monitor)
{
	static const char *const others[] = { "memhooks", "userfaultfd", "uffd", "disabled" };
	int fd;

	for (size_t i = 0; monitor && i < MM_COUNT(others); i++)
		if (!strcmp(monitor, others[i]))
			return false;
	fd = open("/dev/kdreg2", O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return false;
	close(fd);
	if (!mm_libfabric_contains("Kdreg2 memory monitor started"))
		return false;
	return (monitor && !strcmp(monitor, "kdreg2")) ||
	       mm_libfabric_contains(" kdreg2 is the default") ||
	       (mm_libfabric.version >= FI_VERSION(2, 4) &&
		mm_libfabric_contains(" Userfaultfd is the default"));
}
