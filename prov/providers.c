// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds a provider's struct fi_provider, which is public but has no symbol. It lies in the
 * initialised data of libfabric or of the provider's library, stripped or not.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>

#include "provider.h"

struct search {
	const struct mm_libfabric *libfabric;
	const char *name;
	struct mm_found *found;
	size_t count, max;
};

/* The handle is never closed, so that what memmon writes into the library stays. */
static void load(const char *file, int flags)
{
	if (!dlopen(file, RTLD_NOW | flags))
		dlerror();
}

static void load_folder(const char *path, const char *name)
{
	DIR *folder = opendir(path);
	char file[PATH_MAX];

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (!fnmatch("*fi.so", entry->d_name, 0) && strstr(entry->d_name, name) &&
		    snprintf(file, sizeof(file), "%s/%s", path, entry->d_name) < (int)sizeof(file))
			load(file, 0);
	closedir(folder);
}

/* Loads from the folder that holds `file`, with `suffix` added to its path. */
static void load_beside(const char *file, const char *suffix, const char *name)
{
	const char *slash = strrchr(file, '/');
	char folder[PATH_MAX];

	if (slash && snprintf(folder, sizeof(folder), "%.*s%s", (int)(slash - file), file, suffix) <
			     PATH_MAX)
		load_folder(folder, name);
}

/* This follows ofi_load_dl_prov(), which may not have come to every entry yet. */
static void load_ahead(const struct mm_libfabric *libfabric, const char *path, const char *name)
{
	char *list = strdup(path ? path + (*path == '@') : ""), *rest = list;
	bool has_folder = false, has_file = false;
	Dl_info self;

	for (const char *entry; (entry = strsep(&rest, ":"));) {
		has_file |= *entry == '+';
		has_folder |= *entry && *entry != '+';
		/* A "+file" entry may have any name. */
		if (entry[0] == '+' && entry[1] == '/')
			load(entry + 1, 0);
		else
			load_folder(entry, name);
	}
	free(list);
	/* With no folder named, libfabric searches its default, where it may have found memmon. */
	if (!has_folder && has_file)
		load_beside(libfabric->path, "/libfabric", name);
	else if (!has_folder && dladdr(load_ahead, &self))
		load_beside(self.dli_fname, "", name);
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address, size_t len, uint32_t flags)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t offset = address - object->dlpi_addr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) &&
		    offset < segment->p_filesz && len <= segment->p_filesz - offset)
			return true;
	}
	return false;
}

/* These read all of an object's data, whatever a sanitizer or another thread does with it. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/* Its fabric() is not checked, since it may be memmon's already. */
static UNCHECKED bool is_provider(const struct dl_phdr_info *object,
				  const struct fi_provider *provider, const char *name)
{
	size_t same = 0, len = strlen(name) + 1;

	if (!provider->fabric || !holds(object, (uintptr_t)provider->name, len, PF_R) ||
	    !holds(object, (uintptr_t)provider->getinfo, 1, PF_X) ||
	    !holds(object, (uintptr_t)provider->cleanup, 1, PF_X))
		return false;
	while (same < len && provider->name[same] == name[same])
		same++;
	return same == len && FI_MAJOR(provider->fi_version) - 1 < 9;
}

static UNCHECKED void search_data(struct search *search, const struct dl_phdr_info *object,
				  struct mm_range data, const char *file)
{
	struct mm_range constant = mm_segment(object, PT_GNU_RELRO, 0);

	if (mm_range_overlaps(constant, data))
		data.start = constant.end;
	for (uintptr_t at = (data.start + sizeof(void *) - 1) & -sizeof(void *);
	     at + sizeof(struct fi_provider) <= data.end && search->count < search->max;
	     at += sizeof(void *))
		if (is_provider(object, (struct fi_provider *)at, search->name))
			search->found[search->count++] =
				(struct mm_found){ (struct fi_provider *)at, file };
}

static bool search_object(const struct dl_phdr_info *object, void *arg)
{
	struct search *search = arg;
	bool built_in = object->dlpi_phdr == search->libfabric->object.dlpi_phdr;

	if (!built_in && !mm_symbol(object, "fi_prov_ini"))
		return false;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
			search_data(search, object,
				    (struct mm_range){ start, start + segment->p_filesz },
				    built_in ? NULL : object->dlpi_name);
	}
	return false;
}

size_t mm_providers_find(const struct mm_libfabric *libfabric, const char *path, const char *name,
			 struct mm_found *found, size_t max)
{
	struct search search = { libfabric, name, found, 0, max };

	load_ahead(libfabric, path, name);
	mm_loaded_each(search_object, &search);
	for (size_t i = 0; i < search.count; i++)
		if (found[i].file)
			load(found[i].file, RTLD_NOLOAD);
	return search.count;
}
