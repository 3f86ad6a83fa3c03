// SPDX-License-Identifier: BSD-2-Clause
/*
 * fi_memmon-probe LIBFABRIC [--paths]
 *
 * Starts a libfabric as a job does, in a process that has none of memmon's libraries yet, and
 * prints the answers that probe.h lists. With --paths it ignores the environment's
 * FI_PROVIDER_PATH, and loads no provider unless libfabric.conf names some.
 */
#include <dlfcn.h>
#include <link.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "probe.h"

#define TIMEOUT_SECONDS 60
#define NOWHERE "/dev/null"

#define ANSWER(which, format, ...) printf("%d=" format "\n", which, __VA_ARGS__)

static int print_plugin(struct dl_phdr_info *object, size_t size, void *arg)
{
	return strstr(object->dlpi_name, MM_PLUGIN) &&
	       ANSWER(MM_PROBE_PLUGIN, "%s", object->dlpi_name);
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
	char folder[PATH_MAX] = "", file[PATH_MAX];
	struct fi_param *parameters;
	int count;

	if (!get_parameters || !version || get_parameters(&parameters, &count)) {
		ANSWER(MM_PROBE_ERROR, "%s", "it is not a libfabric");
		return;
	}
	ANSWER(MM_PROBE_VERSION, "%u.%u", FI_MAJOR(version()), FI_MINOR(version()));
	for (int i = 0; i < count; i++)
		if (!strcmp(parameters[i].name, "FI_PROVIDER_PATH") &&
		    mm_default_folder(parameters[i].help_string, folder))
			ANSWER(MM_PROBE_FOLDER, "%s", folder);
	if (!dl_iterate_phdr(print_plugin, NULL) &&
	    mm_find_plugin(provider_path(libfabric), folder, file) && !dlopen(file, RTLD_NOW))
		ANSWER(MM_PROBE_BROKEN, "%s does not load: %s", file, dlerror());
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
		ANSWER(MM_PROBE_ERROR, "%s", dlerror());
	if (libfabric && argc > 2 && strcmp(provider_path(libfabric), NOWHERE) != 0)
		ANSWER(MM_PROBE_CONF, "%s", provider_path(libfabric));
	/* _exit(), so that the plugin writes no report for this process. */
	_exit(fflush(stdout) ? 2 : 0);
}
