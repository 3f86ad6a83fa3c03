// SPDX-License-Identifier: BSD-2-Clause
/* The fallback for a function that cannot be patched: its callers' GOT entries lead to memmon. */
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#include "cuda.h"

/* No function that frees has more arguments than these. */
typedef int entry_point(long first, long second);

static int pass_on(size_t form, long first, long second)
{
	mm_cuda_forms[form].handler(&(struct mm_call){ .args = { first, second } });
	return ((entry_point *)mm_cuda_driver.exported[form])(first, second);
}

/* Each form needs its own function. It is compiled in, since policy may forbid writing a stub. */
#define EACH_FORM(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13)
#define DEFINE(form) \
	static int detour_##form(long first, long second) \
	{ \
		return pass_on(form, first, second); \
	}
#define LIST(form) detour_##form,

EACH_FORM(DEFINE)
static entry_point *const detours[] = { EACH_FORM(LIST) };
_Static_assert(MM_COUNT(detours) == MM_CUDA_FORMS, "a detour for each form");

static uint32_t wanted;
static int outcome;

/*
 * A GOT entry that points into a third library is an interposer's, and is left alone. One that
 * points into its own object is a lazy binding that has not been resolved yet.
 */
static bool leads_to_driver(const struct dl_phdr_info *object, uintptr_t value, size_t form)
{
	void *function = mm_cuda_driver.exported[form], *first;

	if (value == (uintptr_t)function)
		return true;
	if (!value || mm_range_empty(mm_segment(object, PT_LOAD, value)))
		return false;
	first = dlsym(RTLD_DEFAULT, mm_cuda_forms[form].symbol);
	return !first || first == function;
}

static void store(const struct dl_phdr_info *object, _Atomic uintptr_t *slot, uintptr_t value)
{
	struct mm_range relro = mm_segment(object, PT_GNU_RELRO, 0);
	struct mm_range page = mm_pages((uintptr_t)slot, 1);
	/* The loader rounds both ends of PT_GNU_RELRO down to a page. */
	bool read_only = relro.start < page.end && page.end <= relro.end;
	long ret = 0;

	if (read_only)
		ret = mm_syscall(SYS_mprotect, page.start, mm_page_size, PROT_READ | PROT_WRITE);
	if (ret) {
		outcome = (int)ret;
		return;
	}
	*slot = value;
	outcome += outcome >= 0;
	if (read_only)
		mm_syscall(SYS_mprotect, page.start, mm_page_size, PROT_READ);
}

static void rebind_list(const struct dl_phdr_info *object, long list_tag, long size_tag)
{
	const ElfW(Rela) *list = mm_dynamic_table(object, list_tag);
	const ElfW(Sym) *symbols = mm_dynamic_table(object, DT_SYMTAB);
	const char *names = mm_dynamic_table(object, DT_STRTAB);

	for (size_t i = 0; i < mm_dynamic(object, size_tag) / sizeof(*list); i++) {
		_Atomic uintptr_t *slot = (void *)(object->dlpi_addr + list[i].r_offset);
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(list[i].r_info)];

		/* A symbol that the object defines is the driver's own, or an interposer's. */
		if (!mm_cpu_is_got_slot(ELF64_R_TYPE(list[i].r_info)) ||
		    symbol->st_shndx != SHN_UNDEF)
			continue;
		for (size_t form = 0; form < MM_CUDA_FORMS; form++)
			if ((wanted >> form & 1) &&
			    !strcmp(names + symbol->st_name, mm_cuda_forms[form].symbol) &&
			    leads_to_driver(object, *slot, form))
				store(object, slot, (uintptr_t)detours[form]);
	}
}

static void rebind_object(void *handle, const char *path)
{
	struct dl_phdr_info object;
	struct link_map *map;

	if (dlinfo(handle, RTLD_DI_LINKMAP, &map) ||
	    !mm_segment_owner((uintptr_t)map->l_ld, &object))
		return;
	rebind_list(&object, DT_RELA, DT_RELASZ);
	rebind_list(&object, DT_JMPREL, DT_PLTRELSZ);
}

int mm_cuda_rebind(uint32_t forms)
{
	wanted = forms;
	outcome = 0;
	return mm_cuda_each_object("", rebind_object) ?: outcome;
}
