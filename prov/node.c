// SPDX-License-Identifier: BSD-2-Clause
/* Looks for the devices and providers that keep memmon from being a cache's monitor. */
#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "provider.h"

/* efa sizes its cache by the registrations that the device allows. */
#define EFA_COUNT 262144

/* The providers whose cache takes libfabric's default monitor, and a parameter of each. */
static const struct {
	const char *name, *parameter;
} caching[] = {
	{ "verbs", "cqread_bunch_size" },
	{ "efa", "mr_max_cached_count" },
	{ "cxi", "rdzv_threshold" },
	{ "opx" },
	{ "lpp" },
};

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

size_t mm_node_efa_cache_count(void)
{
	const char *setting = getenv("FI_EFA_MR_MAX_CACHED_COUNT");
	size_t count = setting ? strtoul(setting, NULL, 0) : 0;

	return count || access("/sys/module/efa", F_OK) ? count : EFA_COUNT;
}

/*
 * libfabric has no call that names its monitor, so this follows ofi_monitors_init(). The texts are
 * a log message that only a build with kdreg2 has, and the help of FI_MR_CACHE_MONITOR. That help
 * says "Userfaultfd" unless a default was configured; from 2.4, kdreg2 is then the default.
 */
bool mm_node_uses_kdreg2(const char *monitor)
{
	static const char *const others[] = { "memhooks", "userfaultfd", "uffd", "disabled" };
	int fd;

	for (size_t i = 0; monitor && i < MM_COUNT(others); i++)
		if (!strcmp(monitor, others[i]))
			return false;
	if (mm_libfabric.version < FI_VERSION(2, 0))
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

/*
 * `filter` is FI_PROVIDER: a list of the providers to use, or after "^", of those to leave out. As
 * in ofi_apply_prov_init_filter(), "verbs;ofi_rxm" keeps verbs, but never leaves it out.
 */
static bool is_filtered_out(const char *provider, const char *filter)
{
	size_t len = strlen(provider);
	bool negated;

	if (!filter || !*filter)
		return false;
	negated = *filter == '^';
	for (const char *name = filter + negated; *name; name += strcspn(name, ",")) {
		name += strspn(name, ",");
		if (!strncasecmp(name, provider, len) && strchr(negated ? "," : ",;", name[len]))
			return negated;
	}
	return !negated;
}

struct search {
	const char *filter;
	struct mm_separate found;
};

static void suspect(struct search *search, const char *provider, const char *path)
{
	if (search->found.provider || is_filtered_out(provider, search->filter))
		return;
	search->found.provider = provider;
	snprintf(search->found.file, sizeof(search->found.file), "%.199s", path);
}

static const char *file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static void judge_by_name(struct search *search, const char *path)
{
	const char *name = file_name(path);

	if (fnmatch("*fi.so", name, 0))
		return;
	name += strncmp(name, "lib", 3) ? 0 : 3;
	for (size_t i = 0; i < MM_COUNT(caching); i++)
		if (!strncmp(name, caching[i].name, strlen(caching[i].name)))
			suspect(search, caching[i].name, path);
}

/* A "+file" entry may have any name, so the names of parameters in the file identify it too. */
static void judge_by_content(struct search *search, const char *path)
{
	FILE *file = fopen(path, "re");
	char *string = NULL;
	size_t size = 0;

	if (!file)
		return;
	judge_by_name(search, path);
	while (!search->found.provider && getdelim(&string, &size, '\0', file) > 0)
		for (size_t i = 0; i < MM_COUNT(caching); i++)
			if (caching[i].parameter && !strcmp(string, caching[i].parameter) &&
			    !strstr(path, "libmemmon-fi.so"))
				suspect(search, caching[i].name, path);
	free(string);
	fclose(file);
}

static void search_folder(struct search *search, const char *path)
{
	DIR *folder = opendir(path);
	char file[PATH_MAX];

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (snprintf(file, sizeof(file), "%s/%s", path, entry->d_name) < (int)sizeof(file))
			judge_by_name(search, file);
	closedir(folder);
}

/* Searches the folder that holds `file`, with `suffix` added to its path. */
static void search_beside(struct search *search, const char *file, const char *suffix)
{
	int len = (int)(file_name(file) - file) - 1;
	char folder[PATH_MAX];

	if (len >= 0 && snprintf(folder, sizeof(folder), "%.*s%s", len, file, suffix) < PATH_MAX)
		search_folder(search, folder);
}

static int visit_loaded(struct dl_phdr_info *object, size_t size, void *search)
{
	judge_by_name(search, object->dlpi_name);
	return 0;
}

/* This follows ofi_load_dl_prov(), which may not have come to every entry yet. */
struct mm_separate mm_node_separate_provider(const char *path, const char *filter)
{
	char *list = strdup(path ? path + (*path == '@') : ""), *rest = list;
	bool has_folder = false, has_file = false;
	struct search search = { filter };
	Dl_info self;

	/* The providers that libfabric finds through LD_LIBRARY_PATH are loaded before memmon. */
	dl_iterate_phdr(visit_loaded, &search);
	for (const char *entry; (entry = strsep(&rest, ":"));) {
		has_file |= *entry == '+';
		has_folder |= *entry && *entry != '+';
		if (*entry == '+')
			judge_by_content(&search, entry + 1);
		else
			search_folder(&search, entry);
	}
	free(list);
	/* With no folder named, libfabric searches its default, where it may have found memmon. */
	if (!has_folder && has_file)
		search_beside(&search, mm_libfabric.path, "/libfabric");
	else if (!has_folder && dladdr(mm_node_separate_provider, &self))
		search_beside(&search, self.dli_fname, "");
	return search.found;
}
