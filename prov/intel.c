// SPDX-License-Identifier: BSD-2-Clause
/*
 * Intel MPI's libfabric has no provider built in. It loads all of those in the first entry of
 * FI_PROVIDER_PATH, but from the later folders only files with "psm3" in their names. So memmon's
 * folder in the first place would leave a job without a network, and no launcher or module file can
 * know that the job will use this libfabric. The plugin therefore loads what it has displaced.
 *
 * For the later places, the plugin's folder has a link to it with "psm3" in its name.
 */
#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>

#include "provider.h"

/* Loads a folder's providers in the order of ofi_ini_dir(), and returns whether there were any. */
static bool load_folder(const struct mm_libfabric *libfabric, const char *folder, bool with_psm3)
{
	struct dirent **entries = NULL;
	char path[PATH_MAX];
	bool found = false;

	for (int left = scandir(folder, &entries, NULL, alphasort); left-- > 0;) {
		const char *name = entries[left]->d_name;

		if (!fnmatch("*fi.so", name, 0) && !strstr(name, "libmemmon") &&
		    (with_psm3 || !strstr(name, "psm3")) &&
		    snprintf(path, sizeof(path), "%s/%s", folder, name) < (int)sizeof(path)) {
			libfabric->load_provider(path, true);
			found = true;
		}
		free(entries[left]);
	}
	free(entries);
	return found;
}

/* Intel's providers lie beside its libfabric, or in the folder "prov" there. */
static void find_own_folder(const char *library, char folder[PATH_MAX])
{
	const int len = (int)(strrchr(library, '/') - library);

	snprintf(folder, PATH_MAX, "%.*s/prov", len, library);
	if (access(folder, F_OK))
		folder[len] = '\0';
}

/* Whether an entry of the path is there for memmon, and is not Intel's folder with a link in it. */
static bool is_memmons(const char *entry, const char *own_folder)
{
	char path[PATH_MAX];

	if (*entry == '+')
		return strstr(entry, "libmemmon");
	snprintf(path, sizeof(path), "%s/libmemmon-fi.so", entry);
	return !access(path, F_OK) && realpath(entry, path) && strcmp(path, own_folder) != 0;
}

void mm_intel_restore_providers(const struct mm_libfabric *libfabric)
{
	static const void *restored;
	char own_folder[PATH_MAX], *path, *rest;
	const char *first, *second;

	if (!libfabric->is_intels || restored == libfabric->object.dlpi_phdr ||
	    libfabric->param_get(NULL, "provider_path", &path))
		return;
	restored = libfabric->object.dlpi_phdr;
	rest = strdupa(path + (*path == '@'));
	first = strsep(&rest, ":");
	second = strsep(&rest, ":") ?: "";
	find_own_folder(libfabric->path, own_folder);
	if (!is_memmons(first, own_folder))
		return;
	if (!libfabric->load_provider)
		memmon_private_warn("Intel MPI needs %s first in FI_PROVIDER_PATH", own_folder);
	/* A folder "libfabric" is another copy's default, which stands in for an unset path. */
	else if (!load_folder(libfabric, second, false) || !fnmatch("*/libfabric", second, 0))
		load_folder(libfabric, own_folder, true);
}
