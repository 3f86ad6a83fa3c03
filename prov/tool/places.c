// SPDX-License-Identifier: BSD-2-Clause
#include "places.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

#define PLUGIN "libmemmon-fi.so"

/* In a build tree everything is beside us; once installed, in `subfolder` of the libraries. */
static char *folder_of(const char *subfolder, const char *name)
{
	char *self = realpath("/proc/self/exe", NULL), *home, *folder = NULL;

	if (!self)
		mm_refuse("cannot find this program through /proc/self/exe: %s", strerror(errno));
	home = dirname(self);
	for (int installed = 0; installed < 2 && !folder; installed++) {
		char *file = installed
				     ? mm_format("%s/%s/%s/%s", home, MM_TO_LIBDIR, subfolder, name)
				     : mm_format("%s/%s", home, name);

		if (!access(file, R_OK))
			folder = realpath(dirname(file), NULL);
		else if (installed)
			mm_refuse("cannot find %s: %s", file, strerror(errno));
		free(file);
	}
	free(self);
	return mm_need(folder);
}

char *mm_private_file(const char *name)
{
	char *folder = folder_of("memmon", name), *file = mm_format("%s/%s", folder, name);

	free(folder);
	return file;
}

char *mm_plugin_folder(void)
{
	return folder_of("libfabric", PLUGIN);
}

static bool holds_provider(const char *path)
{
	DIR *folder = opendir(path);
	const struct dirent *entry = NULL;

	if (!folder)
		return false;
	while ((entry = readdir(folder)) && fnmatch("lib*-fi.so", entry->d_name, 0))
		;
	closedir(folder);
	return entry;
}

/* Returns how many entries are folders, rather than "+" and a preferred provider's file. */
static size_t append(FILE *path, const char *list, const char *ours, bool (*wanted)(const char *))
{
	char *copy = mm_format("%s", list ?: ""), *rest = copy;
	size_t folders = 0;

	for (const char *entry; (entry = strsep(&rest, ":"));) {
		folders += *entry && *entry != '+';
		if (*entry && strcmp(entry, ours) != 0 && (!wanted || wanted(entry)))
			fprintf(path, ":%s", entry);
	}
	free(copy);
	return folders;
}

void mm_enable_plugin(char *(*ask_default)(void))
{
	const char *theirs = getenv("FI_PROVIDER_PATH") ?: "";
	char *ours = mm_plugin_folder(), *text = NULL;
	bool ordered = *theirs == '@';
	size_t len;
	FILE *path = mm_need(open_memstream(&text, &len));

	if (strchr(ours, ':'))
		mm_refuse("FI_PROVIDER_PATH cannot name %s, because of the colon", ours);
	fprintf(path, "%s%s", ordered ? "@" : "", ours);
	/* Without a path, libfabric also asks the loader for providers. */
	if (!*theirs)
		append(path, getenv("LD_LIBRARY_PATH"), ours, holds_provider);
	if (!append(path, theirs + ordered, ours, NULL)) {
		char *usual = ask_default();

		append(path, usual && *usual ? usual : MM_DEFAULT_PROVIDERS, ours, NULL);
		free(usual);
	}
	fclose(path);
	setenv("FI_PROVIDER_PATH", mm_need(text), 1);
	free(text);
	free(ours);
}
