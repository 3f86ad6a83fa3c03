// SPDX-License-Identifier: BSD-2-Clause
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool.h"

/* A build tree has every file beside this program. An installation has it in LIBDIR/subfolder. */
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
	return folder_of("libfabric", MM_PLUGIN);
}

static bool is_program(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

char *mm_find_program(const char *name)
{
	char *list, *rest, *found = NULL;

	if (strchr(name, '/'))
		return is_program(name) ? mm_format("%s", name) : NULL;
	rest = list = mm_format("%s", getenv("PATH") ?: "/bin:/usr/bin");
	for (const char *folder; !found && (folder = strsep(&rest, ":"));) {
		found = mm_format("%s/%s", *folder ? folder : ".", name);
		if (!is_program(found)) {
			free(found);
			found = NULL;
		}
	}
	free(list);
	return found;
}

static json_t *run_probe(const char *libfabric, const char *option)
{
	char *probe = mm_private_file(MM_PROBE),
	     *output = mm_child_output(probe, libfabric, option);
	json_t *answers = mm_need(json_object());
	char *rest = output;

	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *key = strsep(&line, "=");

		if (line)
			json_object_set_new(answers, key, mm_json_format("%s", line));
	}
	free(output);
	free(probe);
	return answers;
}

json_t *mm_probe(const char *libfabric)
{
	return run_probe(libfabric, NULL);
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

/* What the system's libfabric says of its paths. Starting it is slow, so it is asked once. */
static const char *system_path(const char *which, const char *fallback)
{
	static json_t *answers;

	if (!answers)
		answers = run_probe("libfabric.so.1", "--paths");
	return mm_get_text(answers, which, fallback);
}

char *mm_provider_path(const char *theirs)
{
	char *ours = mm_plugin_folder(), *text = NULL;
	bool ordered;
	size_t len;
	FILE *path = mm_need(open_memstream(&text, &len));

	if (strchr(ours, ':'))
		mm_refuse("FI_PROVIDER_PATH cannot name %s, because of the colon", ours);
	if (!*theirs)
		theirs = system_path("conf", "");
	ordered = *theirs == '@';
	fprintf(path, "%s%s", ordered ? "@" : "", ours);
	/* Without a path, libfabric also asks the loader for providers. */
	if (!*theirs)
		append(path, getenv("LD_LIBRARY_PATH"), ours, holds_provider);
	if (!append(path, theirs + ordered, ours, NULL))
		append(path, system_path("default", MM_DEFAULT_PROVIDERS), ours, NULL);
	fclose(path);
	free(ours);
	return mm_need(text);
}

void mm_enable_plugin(void)
{
	char *path = mm_provider_path(getenv("FI_PROVIDER_PATH") ?: "");

	setenv("FI_PROVIDER_PATH", path, 1);
	free(path);
}
