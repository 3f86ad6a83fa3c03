/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_memmon-probe shares with the programs that start it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MM_PLUGIN "libmemmon-fi.so"

/* The probe prints a line of "NUMBER=TEXT" for each answer that it has. */
enum mm_answer {
	MM_PROBE_ERROR, /* why the library cannot be loaded; then there is no other answer */
	MM_PROBE_VERSION,
	MM_PROBE_FOLDER, /* in which it looks for providers unless told another */
	MM_PROBE_CONF, /* with --paths, the FI_PROVIDER_PATH of libfabric.conf */
	MM_PROBE_PLUGIN, /* the one that it loaded */
	MM_PROBE_BROKEN, /* the loader's message about a plugin that it found and could not load */
	MM_ANSWERS,
};

/* libfabric tells its default folder only at the end of the help of FI_PROVIDER_PATH. */
static inline bool mm_default_folder(const char *help, char folder[PATH_MAX])
{
	static const char lead[] = "(default: ";
	const char *start = strstr(help, lead);
	const char *end = start ? strrchr(start += strlen(lead), ')') : NULL;

	return end && snprintf(folder, PATH_MAX, "%.*s", (int)(end - start), start) >= 0;
}

/* Finds the first plugin, even a dangling link, that libfabric meets with this FI_PROVIDER_PATH. */
static inline bool mm_find_plugin(const char *path, const char *default_folder, char file[PATH_MAX])
{
	char *rest = strdupa(path + (*path == '@'));
	bool has_folder = false;
	struct stat status;

	for (const char *entry; (entry = strsep(&rest, ":"));) {
		bool is_folder = *entry && *entry != '+';

		has_folder |= is_folder;
		snprintf(file, PATH_MAX, is_folder ? "%s/" MM_PLUGIN : "%s",
			 entry + (*entry == '+'));
		if (strstr(file, MM_PLUGIN) && !lstat(file, &status))
			return true;
	}
	return !has_folder && *default_folder && mm_find_plugin(default_folder, "", file);
}
