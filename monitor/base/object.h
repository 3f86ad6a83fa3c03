/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ELF objects that the loader has mapped. Nothing here calls dlsym(): that takes the loader's
 * lock, whose holder may be a constructor that is waiting for a lock of memmon's or libfabric's.
 */
#pragma once

#include <link.h>
#include <pthread.h>

#include "range.h"

/*
 * Visits each object until `visit` returns true, and returns whether it did. This takes a lock
 * that a child forked beside dlopen() never gets, so it is only for while memmon is being loaded.
 * Later, the objects come from vma/objects.c.
 */
typedef bool mm_loaded_visitor(const struct dl_phdr_info *object, void *arg);
bool mm_loaded_each(mm_loaded_visitor *visit, void *arg);

/* Where the first segment of a type lies, or with `holding`, the one around that; else empty. */
struct mm_range mm_segment(const struct dl_phdr_info *object, uint32_t type, uintptr_t holding);

/* The value of an entry, or 0; and the table that it points to, or NULL. */
uintptr_t mm_dynamic(const struct dl_phdr_info *object, long tag);
const void *mm_dynamic_table(const struct dl_phdr_info *object, long tag);

/* The default version of a function that the object itself defines, or NULL. */
const ElfW(Sym) * mm_symbol(const struct dl_phdr_info *object, const char *name);

static inline void *mm_symbol_address(const struct dl_phdr_info *object, const ElfW(Sym) * symbol)
{
	return symbol ? (void *)(object->dlpi_addr + symbol->st_value) : NULL;
}
