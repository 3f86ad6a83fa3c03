// SPDX-License-Identifier: BSD-2-Clause
/* Finds the functions of the libfabric that loaded the plugin, even if it does not export them. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

#include "common.h"
#include "provider.h"

struct mm_libfabric mm_libfabric;

struct lookup {
	struct dl_phdr_info *object;
	const void *base;
	void *handle;
	const char *path;
	struct mm_symtab file; /* mapped for the first function that is not exported */
};

static void *find_function(struct lookup *lookup, const char *name)
{
	void *function = lookup->handle ? dlsym(lookup->handle, name) : NULL;
	ElfW(Addr) address;
	Dl_info owner;

	/* dlsym() also searches the object's dependencies, which may include another libfabric. */
	if (function && dladdr(function, &owner) && owner.dli_fbase == lookup->base)
		return function;
	if (!lookup->file.bytes)
		mm_symtab_map(&lookup->file, lookup->path);
	address = mm_symtab_matches(&lookup->file, lookup->object)
			  ? mm_symtab_function(&lookup->file, name)
			  : 0;
	return address ? (void *)(lookup->object->dlpi_addr + address) : NULL;
}

/* Intel MPI's copy has a version like "2.2.0-impi". */
static bool is_intels(struct lookup *lookup)
{
	__typeof__(&fi_tostr_r) describe = find_function(lookup, "fi_tostr_r");
	char version[64] = "";

	return describe && describe(version, sizeof(version), "", FI_TYPE_VERSION) &&
	       strstr(version, "impi");
}

void mm_libfabric_find(struct mm_libfabric *libfabric, const void *address)
{
	struct lookup lookup = { &libfabric->object };
	const ElfW(Ehdr) * header;
	uint32_t (*version)(void);
	struct link_map *map;
	Dl_info owner;

	snprintf(libfabric->path, sizeof(libfabric->path), "%s", program_invocation_name);
	/* This fails in a program that is linked statically. */
	if (!dladdr1(address, &owner, (void **)&map, RTLD_DL_LINKMAP))
		return;
	header = lookup.base = owner.dli_fbase;
	libfabric->object =
		(struct dl_phdr_info){ map->l_addr, map->l_name,
				       (const void *)((const char *)header + header->e_phoff),
				       header->e_phnum };
	lookup.path = *map->l_name ? map->l_name : "/proc/self/exe";
	if (!realpath(lookup.path, libfabric->path))
		snprintf(libfabric->path, sizeof(libfabric->path), "%s", owner.dli_fname);
	/* The handle is never closed: the plugin stays loaded, and points into this copy. */
	lookup.handle = dlopen(*map->l_name ? map->l_name : NULL, RTLD_LAZY | RTLD_NOLOAD);

	version = find_function(&lookup, "fi_version");
	libfabric->version = version ? version() : 0;
	libfabric->open = find_function(&lookup, "fi_open");
	libfabric->param_define = find_function(&lookup, "fi_param_define");
	libfabric->param_get = find_function(&lookup, "fi_param_get");
	libfabric->log_enabled = find_function(&lookup, "fi_log_enabled");
	libfabric->log = find_function(&lookup, "fi_log");
	libfabric->is_intels = libfabric->param_get && is_intels(&lookup);
	if (libfabric->is_intels)
		libfabric->load_provider = find_function(&lookup, "ofi_reg_dl_prov");
	mm_symtab_unmap(&lookup.file);
	/* A failed dlsym() leaves an error that the program would take for its own. */
	dlerror();
}

bool mm_libfabric_contains(const char *text)
{
	const struct dl_phdr_info *object = &mm_libfabric.object;

	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
		    memmem((void *)(object->dlpi_addr + segment->p_vaddr), segment->p_filesz, text,
			   strlen(text)))
			return true;
	}
	return false;
}
