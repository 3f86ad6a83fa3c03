// SPDX-License-Identifier: BSD-2-Clause
/*
 * fi_memmon-probe LIBFABRIC [--paths]
 *
 * Starts a libfabric as a job does, in a process that has none of memmon's libraries yet, and
 * prints lines of NAME=VALUE. With --paths it ignores the environment's FI_PROVIDER_PATH, and loads
 * no provider unless libfabric.conf names some.
 *
 *   error    why the library cannot be loaded; then there is no other line
 *   path     its file
 *   version  such as 1.17
 *   default  the folder in which it looks for providers unless told another
 *   conf     with --paths, the FI_PROVIDER_PATH of libfabric.conf
 *   plugin   the libmemmon-fi.so that it loaded
 *   broken   the loader's message about a libmemmon-fi.so that it found and could not load
 */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PLUGIN "libmemmon-fi.so"
#define TIMEOUT_SECONDS 60
#define NOWHERE "/dev/null"

static void try_file(const char *path)
{
	struct stat status;

	/* lstat(), so that a dangling link is reported too. */
	if (!lstat(path, &status) && !dlopen(path, RTLD_NOW))
		printf("broken=%s does not load: %s\n", path, dlerror());
}

/* Returns whether the list names a folder. */
static bool try_list(const char *list)
{
	char *copy = strdup(list + (*list == '@')), *rest = copy, path[PATH_MAX];
	bool has_folder = false;

	for (const char *entry; (entry = strsep(&rest, ":"));) {
		if (*entry == '+' && strstr(entry, PLUGIN))
			try_file(entry + 1);
		if (!*entry || *entry == '+')
			continue;
		has_folder = true;
		snprintf(path, sizeof(path), "%s/" PLUGIN, entry);
		try_file(path);
	}
	free(copy);
	return has_folder;
}

static int print_plugin(struct dl_phdr_info *object, size_t size, void *arg)
{
	return strstr(object->dlpi_name, PLUGIN) ? printf("plugin=%s\n", object->dlpi_name) : 0;
}

/* libfabric tells its default folder only at the end of the help of FI_PROVIDER_PATH. */
static void find_default(const struct fi_param *parameter, char folder[PATH_MAX])
{
	static const char lead[] = "(default: ";
	const char *start = strstr(parameter->help_string, lead);
	const char *end = start ? strrchr(start += strlen(lead), ')') : NULL;

	if (end && !strcmp(parameter->name, "FI_PROVIDER_PATH")) {
		snprintf(folder, PATH_MAX, "%.*s", (int)(end - start), start);
		printf("default=%s\n", folder);
	}
}

/* From the environment or libfabric.conf, whichever counts. */
static const char *provider_path(void *libfabric)
{
	int (*get)(void *provider, const char *name, char **value) =
		dlsym(libfabric, "fi_param_get");
	char *path;

	return get && !get(NULL, "provider_path", &path) ? path : getenv("FI_PROVIDER_PATH") ?: "";
}

static void examine(void *libfabric)
{
	__typeof__(&fi_getparams) get_parameters = dlsym(libfabric, "fi_getparams");
	__typeof__(&fi_version) version = dlsym(libfabric, "fi_version");
	char folder[PATH_MAX] = "";
	struct fi_param *parameters;
	Dl_info library;
	int count;

	if (!get_parameters || !version || get_parameters(&parameters, &count) ||
	    !dladdr(version, &library)) {
		puts("error=it is not a libfabric");
		return;
	}
	printf("path=%s\nversion=%u.%u\n", library.dli_fname, FI_MAJOR(version()),
	       FI_MINOR(version()));
	for (int i = 0; i < count; i++)
		find_default(&parameters[i], folder);
	if (!dl_iterate_phdr(print_plugin, NULL) && !try_list(provider_path(libfabric)))
		try_list(folder);
}

int main(int argc, char **argv)
{
	void *libfabric;

	if (argc < 2)
		return 2;
	if (argc > 2) {
		setenv("FI_PROVIDER_PATH", NOWHERE, 1);
		setenv("FI_PREFER_SYSCONFIG", "1", 1);
		/* If the file names memmon, this process must not count among those of a run. */
		unsetenv("MEMMON_RUN_RECORDS");
	}
	signal(SIGALRM, SIG_DFL);
	alarm(TIMEOUT_SECONDS);
	libfabric = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
	if (libfabric)
		examine(libfabric);
	else
		printf("error=%s\n", dlerror());
	if (libfabric && argc > 2 && strcmp(provider_path(libfabric), NOWHERE) != 0)
		printf("conf=%s\n", provider_path(libfabric));
	/* _exit(), so that the plugin writes no report for this process. */
	_exit(fflush(stdout) ? 2 : 0);
}
