/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A loaded object's dynamic section, read without dlsym(). That takes the loader's lock, whose
 * holder may be a constructor that is waiting for memmon's lock or for libfabric's.
 */
#pragma once

#include "segment.h"

/* The value of an entry, or 0; and the table that it points to, or NULL. */
uintptr_t mm_dynamic(const struct dl_phdr_info *object, long tag);
const void *mm_dynamic_table(const struct dl_phdr_info *object, long tag);

/* The default version of a function that the object itself defines, or NULL. */
const ElfW(Sym) * mm_symbol(const struct dl_phdr_info *object, const char *name);

static inline void *mm_symbol_address(const struct dl_phdr_info *object, const ElfW(Sym) * symbol)
{
	return symbol ? (void *)(object->dlpi_addr + symbol->st_value) : NULL;
}
