// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the numbers of a system call in a wrapper that gets them as an argument, as libhugetlbfs
 * has one. They are those that its callers pass, provided that nothing in the file takes the
 * wrapper's address. A symbol that exports it, and a relocation, both hold that address.
 */
#include <string.h>

#include "internal.h"

#define MAX_FILE_SIZE (1UL << 20)
#define PIECE 512UL

struct search {
	struct mm_graph *graph;
	struct mm_range code;
	uintptr_t wrapper;
	unsigned int argument;
	struct mm_numbers *numbers;
};

static void look_at(const struct search *search, const uint8_t *bytes, size_t available,
		    uintptr_t address, bool is_code)
{
	uint32_t word = 0;

	memcpy(&word, bytes, mm_min(available, sizeof(word)));
	is_code &= !(address % mm_cpu.alignment);
	if (word == (uint32_t)search->wrapper ||
	    (is_code && mm_cpu_may_take_address(bytes, available, address, search->wrapper)))
		search->numbers->unknown = true;
	else if (is_code && mm_cpu_branch_target(bytes, available, address) == search->wrapper)
		mm_graph_argument(search->graph, search->code, address, search->argument,
				  search->numbers);
}

void mm_callers_numbers(struct mm_graph *graph, struct mm_elf *elf, struct mm_range code,
			struct mm_numbers *numbers)
{
	struct search search = { graph, code, numbers->entry, numbers->argument, numbers };
	uint8_t piece[PIECE + 16];

	/* The search reads all of the file, so it is made for one wrapper only. */
	numbers->unknown |= elf->file_size > MAX_FILE_SIZE || elf->searched_for_callers;
	elf->searched_for_callers |= !numbers->unknown;
	for (const Elf64_Phdr *s = elf->segments; s < elf->segments + elf->segment_count; s++) {
		for (size_t start = 0; start < s->p_filesz && !numbers->unknown; start += PIECE) {
			size_t size = mm_min(sizeof(piece), s->p_filesz - start);

			numbers->unknown |= !mm_elf_read(elf, s->p_vaddr + start, piece, size);
			for (size_t at = 0; at < mm_min(size, PIECE) && !numbers->unknown; at++)
				look_at(&search, piece + at, size - at, s->p_vaddr + start + at,
					s->p_flags & PF_X);
		}
	}
	numbers->unknown |= !numbers->count;
}
