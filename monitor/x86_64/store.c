// SPDX-License-Identifier: BSD-2-Clause
/* Writes to a program while its threads run. */
#include <Zydis/Zydis.h>
#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#include "patch/cpu.h"
#include "patch/symbols.h"
#include "sizes.h"
#include "sys.h"

int mm_cpu_protection(uintptr_t code, struct mm_range pages)
{
	return PROT_READ | PROT_EXEC;
}

static void store_pair(uint8_t *where, uint8_t first, uint8_t second)
{
	uint16_t pair = (uint16_t)(first | second << 8);

	__asm__ volatile("movw %1, %0" : "=m"(*(uint8_t(*)[2])where) : "r"(pair) : "memory");
}

__attribute__((no_sanitize_thread)) bool mm_cpu_store(uint8_t *where, const uint8_t *jump,
						      int protection, void (*sync)(void))
{
	size_t skew = (uintptr_t)where % sizeof(uint64_t);
	volatile uint64_t *word = (void *)(where - skew);
	uint64_t value = *word;

	if (skew + MM_JUMP_SIZE <= sizeof(value)) {
		memcpy((uint8_t *)&value + skew, jump, MM_JUMP_SIZE);
		*word = value;
		return true;
	}
	/* A jump to itself holds arriving threads while the rest changes. */
	store_pair(where, 0xeb, 0xfe);
	sync();
	for (size_t i = 2; i < MM_JUMP_SIZE; i++)
		((volatile uint8_t *)where)[i] = jump[i];
	sync();
	store_pair(where, jump[0], jump[1]);
	return true;
}

/* Zydis's tables are half a megabyte. Its pages come back from its file if they are needed. */
void mm_cpu_rest(void)
{
	uintptr_t constant = (uintptr_t)ZydisMnemonicGetString(ZYDIS_MNEMONIC_NOP);
	struct dl_phdr_info zydis;

	/* Linked statically, it shares its segments with code that has work to do. */
	if (!mm_segment_owner(constant, &zydis) ||
	    !mm_range_empty(mm_segment(&zydis, PT_LOAD, (uintptr_t)mm_gate)) ||
	    mm_dynamic(&zydis, DT_FLAGS) & DF_TEXTREL)
		return;
	for (const ElfW(Phdr) *h = zydis.dlpi_phdr; h < zydis.dlpi_phdr + zydis.dlpi_phnum; h++) {
		struct mm_range pages = mm_pages(zydis.dlpi_addr + h->p_vaddr, h->p_filesz);

		/* Not the first or last page, which another segment may share. */
		if (h->p_type == PT_LOAD && !(h->p_flags & PF_W) &&
		    mm_range_len(pages) > 2 * mm_page_size)
			mm_syscall(SYS_madvise, pages.start + mm_page_size,
				   mm_range_len(pages) - 2 * mm_page_size, MADV_DONTNEED);
	}
}

bool mm_cpu_is_got_slot(unsigned long type)
{
	return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
}
