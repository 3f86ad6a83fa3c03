// SPDX-License-Identifier: BSD-2-Clause
/* Reads and rebinds the entries of a loaded object's global offset table. */
#include "object.h"
#include "record.h"
#include "sys.h"

#define MAX_SLOTS 4

static bool fills_got_slot(unsigned long type)
{
#if defined(__x86_64__) && defined(__LP64__)
	return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
	return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#else
	return false;
#endif
}

static void visit_list(const struct dl_phdr_info *object, long list_tag, long size_tag,
		       mm_got_visitor *visit, void *arg)
{
	const ElfW(Rela) *list = mm_dynamic_table(object, list_tag);
	const ElfW(Sym) *symbols = mm_dynamic_table(object, DT_SYMTAB);
	const char *names = mm_dynamic_table(object, DT_STRTAB);

	for (size_t i = 0; i < mm_dynamic(object, size_tag) / sizeof(*list); i++) {
		uint64_t info = list[i].r_info;

		if (fills_got_slot(ELF64_R_TYPE(info)) &&
		    symbols[ELF64_R_SYM(info)].st_shndx == SHN_UNDEF)
			visit(object, (void *)(object->dlpi_addr + list[i].r_offset),
			      names + symbols[ELF64_R_SYM(info)].st_name, arg);
	}
}

void mm_got_each(const struct dl_phdr_info *object, mm_got_visitor *visit, void *arg)
{
	visit_list(object, DT_RELA, DT_RELASZ, visit, arg);
	visit_list(object, DT_JMPREL, DT_PLTRELSZ, visit, arg);
}

int mm_got_store(const struct dl_phdr_info *object, _Atomic uintptr_t *slot, uintptr_t value)
{
	struct mm_range relro = mm_segment(object, PT_GNU_RELRO, 0);
	struct mm_range page = mm_pages((uintptr_t)slot, 1);
	/* The loader rounds both ends of PT_GNU_RELRO down to a page. */
	bool read_only = relro.start < page.end && page.end <= relro.end;
	long ret = 0;

	if (read_only)
		ret = mm_syscall(SYS_mprotect, page.start, mm_page_size, PROT_READ | PROT_WRITE);
	if (ret)
		return (int)ret;
	*slot = value;
	if (read_only)
		mm_syscall(SYS_mprotect, page.start, mm_page_size, PROT_READ);
	return 0;
}

/* For memmon_private_find_mutex(), which the provider calls once. */
static struct {
	uintptr_t thread;
	pthread_mutex_t *first;
	size_t count;
	_Atomic uintptr_t *slots[MAX_SLOTS];
	_Atomic uintptr_t bound_to[MAX_SLOTS];
} search;

static int note_and_lock(pthread_mutex_t *mutex)
{
	int (*lock)(pthread_mutex_t *) = (int (*)(pthread_mutex_t *))search.bound_to[0];

	if (mm_thread_id() == search.thread && !search.first)
		search.first = mutex;
	return lock(mutex);
}

static void rebind_lock(const struct dl_phdr_info *object, _Atomic uintptr_t *slot,
			const char *name, void *unused)
{
	if (search.count == MAX_SLOTS || strcmp(name, "pthread_mutex_lock") != 0)
		return;
	search.bound_to[search.count] = *slot;
	if (!mm_got_store(object, slot, (uintptr_t)note_and_lock))
		search.slots[search.count++] = slot;
}

pthread_mutex_t *memmon_private_find_mutex(const struct dl_phdr_info *object, void (*call)(void))
{
	search.thread = mm_thread_id();
	mm_got_each(object, rebind_lock, NULL);
	call();
	for (size_t i = 0; i < search.count; i++)
		mm_got_store(object, search.slots[i], search.bound_to[i]);
	return search.first;
}
