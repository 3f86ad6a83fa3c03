// SPDX-License-Identifier: BSD-2-Clause
#include "object.h"

#include <signal.h>
#include <string.h>

#define VERSION_HIDDEN 0x8000

struct walk {
	mm_loaded_visitor *visit;
	void *arg;
};

static int visit_loaded(struct dl_phdr_info *object, size_t size, void *arg)
{
	const struct walk *walk = arg;

	return walk->visit(object, walk->arg);
}

/* A profiler's signal handler that unwinds the stack takes the same lock. */
bool mm_loaded_each(mm_loaded_visitor *visit, void *arg)
{
	sigset_t all, before;
	bool found;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	found = dl_iterate_phdr(visit_loaded, &(struct walk){ visit, arg });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return found;
}

struct mm_range mm_segment(const struct dl_phdr_info *object, uint32_t type, uintptr_t holding)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + header->p_vaddr;

		if (header->p_type == type && (!holding || holding - start < header->p_memsz))
			return (struct mm_range){ start, start + header->p_memsz };
	}
	return (struct mm_range){ 0, 0 };
}

uintptr_t mm_dynamic(const struct dl_phdr_info *object, long tag)
{
	const ElfW(Dyn) *entry = (void *)mm_segment(object, PT_DYNAMIC, 0).start;

	for (; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

const void *mm_dynamic_table(const struct dl_phdr_info *object, long tag)
{
	uintptr_t value = mm_dynamic(object, tag), base = object->dlpi_addr;

	/* The loader has added the base, unless the section is read-only. */
	return (const void *)(value && value < base ? base + value : value);
}

/* The symbols that can have this name: one chain of the GNU hash table, or else all of them. */
static struct mm_range candidates(const struct dl_phdr_info *object, const char *name)
{
	const uint32_t *gnu = mm_dynamic_table(object, DT_GNU_HASH), *buckets, *chains;
	const uint32_t *old = mm_dynamic_table(object, DT_HASH);
	uint32_t hash = 5381, first, last;

	if (!gnu || !gnu[0])
		return (struct mm_range){ 0, old ? old[1] : 0 };
	/* Its header: buckets, the first symbol that is hashed, words of the filter, a shift. */
	buckets = (const uint32_t *)((const ElfW(Addr) *)(gnu + 4) + gnu[2]);
	chains = buckets + gnu[0];
	while (*name)
		hash = hash * 33 + (unsigned char)*name++;
	first = buckets[hash % gnu[0]];
	if (!first)
		return (struct mm_range){ 0, 0 };
	for (last = first; !(chains[last - gnu[1]] & 1);)
		last++;
	return (struct mm_range){ first, last + 1 };
}

const ElfW(Sym) * mm_symbol(const struct dl_phdr_info *object, const char *name)
{
	const ElfW(Sym) *symbols = mm_dynamic_table(object, DT_SYMTAB);
	const ElfW(Half) *versions = mm_dynamic_table(object, DT_VERSYM);
	const char *names = mm_dynamic_table(object, DT_STRTAB);
	struct mm_range indices = candidates(object, name);

	for (size_t i = indices.start; symbols && names && i < indices.end; i++)
		if (symbols[i].st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
		    !(versions && (versions[i] & VERSION_HIDDEN)) &&
		    !strcmp(names + symbols[i].st_name, name))
			return &symbols[i];
	return NULL;
}
