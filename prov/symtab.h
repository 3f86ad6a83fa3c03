/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the symbol tables of an ELF file, which also name the functions that it does not export. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct mm_symtab {
	const char *bytes;
	size_t size;
};

/* Maps a file. Returns false, and leaves `file` empty, unless it is an ELF file of this class. */
bool mm_symtab_map(struct mm_symtab *file, const char *path);
void mm_symtab_unmap(struct mm_symtab *file);

/* Whether the file has the program headers of a loaded object, and so was not replaced since. */
bool mm_symtab_matches(const struct mm_symtab *file, const struct dl_phdr_info *object);

/* The address, within the file, of one of libfabric's functions; 0 if it has no symbol. */
ElfW(Addr) mm_symtab_function(const struct mm_symtab *file, const char *name);
