// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>
#include <fnmatch.h>

#include "tool.h"

const char *mm_folder_of(const char *file)
{
	return mm_phrase("%.*s", (int)(strrchr(file, '/') - file), file);
}

/* A build tree has every file beside this program. An installation has it in LIBDIR/subfolder. */
static const char *find_folder(const char *subfolder, const char *name)
{
	const char *self = mm_keep(realpath("/proc/self/exe", NULL)), *folder;

	if (!self)
		mm_refuse("cannot find this program through /proc/self/exe: %m");
	folder = mm_folder_of(self);
	if (access(mm_phrase("%s/%s", folder, name), R_OK))
		folder = mm_phrase("%s/%s/%s", folder, MM_TO_LIBDIR, subfolder);
	if (access(mm_phrase("%s/%s", folder, name), R_OK))
		mm_refuse("cannot find %s/%s: %m", folder, name);
	return mm_keep(mm_need(realpath(folder, NULL)));
}

const char *mm_private_file(const char *name)
{
	return mm_phrase("%s/%s", find_folder("memmon", name), name);
}

const char *mm_plugin_folder(void)
{
	return find_folder("libfabric", MM_PLUGIN);
}

const char **mm_probe(const char *libfabric, const char *option, const char *setting)
{
	char *rest = mm_child_output(
		(const char *[]){ mm_private_file(MM_PROBE), libfabric, option, NULL }, setting);
	const char **answers = mm_array(MM_ANSWERS, sizeof(*answers));

	for (const char *line; (line = strsep(&rest, "\n"));)
		if (line[0] >= '0' && line[0] < '0' + MM_ANSWERS && line[1] == '=')
			answers[line[0] - '0'] = line + 2;
	return answers;
}

bool mm_holds_provider(const char *path)
{
	DIR *folder = opendir(path);
	bool found = false;

	if (!folder)
		return false;
	for (const struct dirent *entry; !found && (entry = readdir(folder));)
		found = !fnmatch("lib!(memmon)-fi.so", entry->d_name, FNM_EXTMATCH);
	closedir(folder);
	return found;
}

/* Returns how many entries are folders, rather than "+" and a preferred provider's file. */
static size_t append(const char **path, const char *list, bool (*wanted)(const char *))
{
	char *rest = strdupa(list);
	size_t folders = 0;

	for (const char *entry; (entry = strsep(&rest, ":"));) {
		folders += *entry && *entry != '+';
		if (*entry && strcmp(entry, mm_plugin_folder()) != 0 && (!wanted || wanted(entry)))
			*path = mm_phrase("%s:%s", *path, entry);
	}
	return folders;
}

/* What the system's libfabric says of its paths. Starting it is slow, so it is asked once. */
static const char *system_path(enum mm_answer which, const char *fallback)
{
	static const char **answers;

	if (!answers)
		answers = mm_probe("libfabric.so.1", "--paths", NULL);
	return answers[which] ?: fallback;
}

const char *mm_provider_path(const char *theirs)
{
	const char *path = mm_plugin_folder();

	if (strchr(path, ':'))
		mm_refuse("FI_PROVIDER_PATH cannot name %s, because of the colon", path);
	theirs = theirs ?: getenv("FI_PROVIDER_PATH") ?: "";
	if (!*theirs)
		theirs = system_path(MM_PROBE_CONF, "");
	/* Without a path, libfabric also asks the loader for providers. */
	if (!*theirs)
		append(&path, getenv("LD_LIBRARY_PATH") ?: "", mm_holds_provider);
	if (!append(&path, theirs + (*theirs == '@'), NULL))
		append(&path, system_path(MM_PROBE_FOLDER, MM_DEFAULT_PROVIDERS), NULL);
	return *theirs == '@' ? mm_phrase("@%s", path) : path;
}
