// SPDX-License-Identifier: BSD-2-Clause
/*
 * Searches a file's code for the bytes of a system call instruction. Most matches are part of
 * another instruction or of a table, and the bytes around them show it. graph.c gets the others.
 *
 * A call outside the executable sections, behind a jump that graph.c does not follow, or among what
 * reads as data can be overlooked. Taking every match for a call would make libcrypto bypassing.
 */
#include <errno.h>

#include "internal.h"

#define CHUNK (16UL << 10)
#define BEHIND 48UL /* bytes before a match that are decoded; a bit of a uint64_t each */
#define AHEAD 256UL /* and after it */
#define PIECE 256UL /* of a function, on the stack */

#define NR_PROCESS_MADVISE 440 /* the same on every CPU, and newer than glibc 2.28 */
#define X32_SYSCALL_BIT 0x40000000L

struct mm_scan {
	struct mm_graph *graph; /* made when the first match needs it */
	mm_number_filter *wanted; /* or NULL */
	uintptr_t tested; /* the last function that was tested with it */
	bool left_out;
	mm_site_visitor *visit;
	void *arg;
	struct mm_range code; /* the section */
	struct mm_range loaded; /* the part of it that `bytes` holds */
	struct mm_elf elf;
	uint8_t bytes[BEHIND + CHUNK + AHEAD];
};

static const uint8_t *bytes_at(const struct mm_scan *scan, uintptr_t address)
{
	return scan->bytes + (address - scan->loaded.start);
}

static bool decode(const struct mm_scan *scan, uintptr_t address,
		   struct mm_instruction *instruction)
{
	return mm_decode_flow(bytes_at(scan, address), scan->loaded.end - address, address,
			      instruction);
}

static bool is_branch(const struct mm_instruction *instruction)
{
	return instruction->flow == MM_JUMPS || instruction->flow == MM_MAY_JUMP;
}

/*
 * Whether decoding can arrive at the match. Bit N of `starts` says that an instruction may start
 * at `from` + N. Decodings from different starts soon merge, so trying many costs little.
 */
static bool arrives(const struct mm_scan *scan, uintptr_t from, uint64_t starts, uintptr_t match)
{
	struct mm_instruction instruction;
	bool passed = false;

	for (uintptr_t at = from; at < match; at++) {
		if (!(starts >> (at - from) & 1) || !decode(scan, at, &instruction))
			continue;
		if ((instruction.flow == MM_SYSCALL || instruction.flow == MM_ODD_SYSCALL) &&
		    at + instruction.size == match + mm_cpu.syscall_size)
			return true;
		if (at + instruction.size > match)
			passed = true;
		else
			starts |= 1UL << (at + instruction.size - from);
		if (is_branch(&instruction) && instruction.target - from <= match - from)
			starts |= 1UL << (instruction.target - from);
	}
	/* If every decoding failed, there is data before the match, and code may follow that. */
	return starts >> (match - from) & 1 || !passed;
}

/* The last bytes before the match that read as setting the number, or 0. */
static uintptr_t find_hint(const struct mm_scan *scan, uintptr_t from, uintptr_t match)
{
	unsigned int reg;

	for (uintptr_t at = match; at > from;) {
		at -= mm_cpu.alignment;
		if (mm_cpu_small_constant(bytes_at(scan, at), match - at, &reg) >= 0 &&
		    reg == mm_cpu.number_register)
			return arrives(scan, at, 1, match) ? at : 0;
	}
	return 0;
}

/* Code goes on from a system call, by plausible instructions, to a return, a call or a jump. */
static bool is_followed_by_data(const struct mm_scan *scan, uintptr_t match)
{
	uintptr_t end = mm_min(match + AHEAD, scan->loaded.end);
	struct mm_instruction instruction;

	for (uintptr_t at = match + mm_cpu.syscall_size; at + mm_cpu.longest <= end;
	     at += instruction.size) {
		if (!decode(scan, at, &instruction) ||
		    mm_cpu_is_implausible(bytes_at(scan, at), end - at))
			return true;
		if ((is_branch(&instruction) || instruction.flow == MM_CALLS) &&
		    instruction.target &&
		    mm_range_empty(mm_elf_code_segment(&scan->elf, instruction.target)))
			return true;
		if (instruction.flow != MM_GOES_ON && instruction.flow != MM_MAY_JUMP)
			break;
	}
	return false;
}

static bool report(const struct mm_scan *scan, const struct mm_numbers *numbers,
		   struct mm_range function)
{
	struct mm_syscall_site site = { numbers->address, MM_UNKNOWN_SYSCALL, function };

	if (numbers->unknown && !scan->visit(&site, scan->arg))
		return false;
	for (size_t i = 0; i < numbers->count; i++) {
		site.number = numbers->values[i];
		if (!scan->visit(&site, scan->arg))
			return false;
	}
	return true;
}

static bool loads_wanted_number(struct mm_scan *scan, struct mm_range function)
{
	uint8_t piece[PIECE + 16];
	unsigned int reg;

	for (uintptr_t start = function.start; start < function.end; start += PIECE) {
		size_t size = mm_min(sizeof(piece), function.end - start);

		if (!mm_elf_read(&scan->elf, start, piece, size))
			return true;
		for (size_t at = 0; at < mm_min(size, PIECE); at += mm_cpu.alignment) {
			long number = mm_cpu_small_constant(piece + at, size - at, &reg);

			if (number >= 0 && scan->wanted(number))
				return true;
		}
	}
	return false;
}

/* Tests each function once, and none that is too large to be one of glibc's. */
static bool is_left_out(struct mm_scan *scan, struct mm_range function)
{
	if (!scan->wanted || mm_range_empty(function) || mm_range_len(function) > 4 * CHUNK)
		return false;
	if (function.start != scan->tested)
		scan->left_out = !loads_wanted_number(scan, function);
	scan->tested = function.start;
	return scan->left_out;
}

/* Returns false to end the scan. */
static bool examine(struct mm_scan *scan, uintptr_t match)
{
	uintptr_t from = match - mm_min(BEHIND, match - scan->code.start), next, hint;
	struct mm_range function = mm_elf_function(&scan->elf, match, &next);
	/* One of any `longest` bytes in a row starts an instruction. */
	uint64_t starts = (1UL << mm_cpu.longest) - 1;
	struct mm_numbers numbers;
	bool is_data;

	if (function.start >= from && function.start <= match)
		starts |= 1UL << (function.start - from);
	if (match >= function.end)
		function = (struct mm_range){ 0, 0 };
	if (is_left_out(scan, function))
		return true;
	hint = find_hint(scan, from, match);
	if (!hint && !arrives(scan, from, starts, match))
		return true;
	/* What reads as data counts as a call only if the code before it gives it a number. */
	is_data = mm_range_empty(function) && is_followed_by_data(scan, match);
	if (is_data && !hint)
		return true;
	scan->graph = scan->graph ?: mm_graph_create(&scan->elf);
	if (!scan->graph)
		scan->elf.error = -ENOMEM;
	if (!scan->graph || !mm_graph_numbers(scan->graph, scan->code, match, hint, &numbers) ||
	    (is_data && !numbers.count))
		return !scan->elf.error;
	if (numbers.entry)
		mm_callers_numbers(scan->graph, &scan->elf, scan->code, &numbers);
	return !scan->elf.error && report(scan, &numbers, function);
}

/* Examines the matches that start in the chunk, which is loaded with the bytes around it. */
static bool scan_chunk(struct mm_scan *scan, uintptr_t start)
{
	uintptr_t end = mm_min(start + CHUNK + mm_cpu.syscall_size - 1, scan->code.end);

	scan->loaded = (struct mm_range){ start - mm_min(BEHIND, start - scan->code.start),
					  mm_min(start + CHUNK + AHEAD, scan->code.end) };
	if (!mm_elf_read(&scan->elf, scan->loaded.start, scan->bytes, mm_range_len(scan->loaded)))
		return false;
	for (uintptr_t at = start; at < end; at += mm_cpu.alignment) {
		at += mm_cpu_find_syscall(bytes_at(scan, at), end - at);
		if (at < end && !examine(scan, at))
			return false;
	}
	return true;
}

static void scan_sections(struct mm_scan *scan)
{
	struct mm_code_cursor cursor = { 0 };

	while (mm_elf_next_code(&scan->elf, &cursor)) {
		scan->code = cursor.code;
		for (uintptr_t start = scan->code.start; start < scan->code.end; start += CHUNK)
			if (!scan_chunk(scan, start))
				return;
	}
}

struct mm_scan *mm_scan_create(void)
{
	return mm_map(sizeof(struct mm_scan));
}

void mm_scan_destroy(struct mm_scan *scan)
{
	if (scan)
		mm_syscall(SYS_munmap, scan, sizeof(*scan));
}

long mm_scan_open(struct mm_scan *scan, int fd)
{
	struct mm_code_cursor cursor = { 0 };
	int ret;

	if (!scan)
		return -ENOMEM;
	memset(scan, 0, offsetof(struct mm_scan, elf.blocks));
	ret = mm_elf_open(&scan->elf, fd);
	while (!ret && mm_elf_next_code(&scan->elf, &cursor))
		continue;
	return ret ?: scan->elf.error ?: (long)cursor.total_size;
}

bool mm_scan_has_code_in(const struct mm_scan *scan, struct mm_range part)
{
	const Elf64_Phdr *first = scan->elf.segments;

	for (const Elf64_Phdr *s = first; s < first + scan->elf.segment_count; s++)
		if ((s->p_flags & PF_X) && s->p_offset < part.end &&
		    part.start < s->p_offset + s->p_filesz)
			return true;
	return false;
}

long mm_scan_open_bare(struct mm_scan *scan, int fd, struct mm_range part)
{
	if (!scan)
		return -ENOMEM;
	memset(scan, 0, offsetof(struct mm_scan, elf.blocks));
	mm_elf_open_bare(&scan->elf, fd, part);
	return (long)mm_range_len(part);
}

int mm_scan_run(struct mm_scan *scan, mm_number_filter *wanted, mm_site_visitor *visit, void *arg)
{
	scan->wanted = wanted;
	scan->visit = visit;
	scan->arg = arg;
	scan_sections(scan);
	if (scan->graph)
		mm_graph_destroy(scan->graph);
	return scan->elf.error;
}

int mm_scan_file(int fd, mm_number_filter *wanted, mm_site_visitor *visit, void *arg)
{
	struct mm_scan *scan = mm_scan_create();
	long size = mm_scan_open(scan, fd);
	int ret = size < 0 ? (int)size : mm_scan_run(scan, wanted, visit, arg);

	mm_scan_destroy(scan);
	return ret;
}

const struct mm_bypassing_call *mm_scan_bypassing_call(long number)
{
	static const struct mm_bypassing_call calls[] = {
		{ SYS_mmap, "mmap", MM_CALLS_OTHER },
		{ SYS_munmap, "munmap", MM_CALLS_OTHER },
		{ SYS_mremap, "mremap", MM_CALLS_OTHER },
		{ SYS_brk, "brk", MM_CALLS_OTHER },
		{ SYS_madvise, "madvise", MM_CALLS_OTHER },
		{ NR_PROCESS_MADVISE, "process_madvise", MM_CALLS_OTHER },
		{ SYS_shmat, "shmat", MM_CALLS_SHMAT },
		{ SYS_shmdt, "shmdt", MM_CALLS_SHMDT },
		{ SYS_remap_file_pages, "remap_file_pages", MM_CALLS_REMAP_FILE_PAGES },
		{ SYS_mprotect, "mprotect", MM_CALLS_MPROTECT },
		{ SYS_pkey_mprotect, "pkey_mprotect", MM_CALLS_MPROTECT },
		{ MM_IO_URING_SETUP, "io_uring_setup", MM_CALLS_OTHER },
		{ MM_IO_URING_ENTER, "io_uring_enter", MM_CALLS_OTHER },
		{ MM_IO_URING_REGISTER, "io_uring_register", MM_CALLS_OTHER },
	};

	/* x32 has the same numbers for these calls, with one more bit set. */
	for (size_t i = 0; i < MM_COUNT(calls); i++)
		if (calls[i].number == (number & ~X32_SYSCALL_BIT))
			return &calls[i];
	return NULL;
}
