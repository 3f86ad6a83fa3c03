// SPDX-License-Identifier: BSD-2-Clause
/* Reads an ELF file's code and unwind table with pread(). Nothing in the file is trusted. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "internal.h"

/* Above every address of a program, and low enough that sums of two never wrap. */
#define ADDRESS_LIMIT (1UL << 60)

static bool fail(struct mm_elf *elf, int error)
{
	elf->error = elf->error ?: error;
	return false;
}

static bool in_file(const struct mm_elf *elf, size_t offset, size_t size)
{
	return offset <= elf->file_size && size <= elf->file_size - offset;
}

static bool read_exactly(struct mm_elf *elf, size_t offset, uint8_t *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		long got = mm_syscall(SYS_pread64, elf->fd, out + done, size - done,
				      elf->base + offset + done);

		if (got > 0)
			done += (size_t)got;
		else if (got != -EINTR)
			return fail(elf, got ? (int)got : -ENOEXEC);
	}
	return true;
}

/* The block at an offset in the file. If it is not cached, it replaces the least recently used. */
static const uint8_t *get_block(struct mm_elf *elf, size_t offset)
{
	size_t slot = 0;

	for (size_t i = 0; i < MM_CACHED_BLOCKS; i++) {
		if (elf->cached[i].end == offset + MM_BLOCK_SIZE) {
			elf->cached[i].last_use = ++elf->uses;
			return elf->blocks[i];
		}
		if (elf->cached[i].last_use < elf->cached[slot].last_use)
			slot = i;
	}
	elf->cached[slot] = (struct mm_cached_block){ offset + MM_BLOCK_SIZE, ++elf->uses };
	if (!read_exactly(elf, offset, elf->blocks[slot],
			  mm_min(MM_BLOCK_SIZE, elf->file_size - offset)))
		return NULL;
	return elf->blocks[slot];
}

/* Small reads come back to the same places, as in a binary search, so they are cached. */
static bool read_at(struct mm_elf *elf, size_t offset, void *out, size_t size)
{
	size_t skew = offset % MM_BLOCK_SIZE;
	const uint8_t *block;

	if (elf->error || !in_file(elf, offset, size))
		return fail(elf, -ENOEXEC);
	if (skew + size > MM_BLOCK_SIZE)
		return read_exactly(elf, offset, out, size);
	block = get_block(elf, offset - skew);
	if (block)
		memcpy(out, block + skew, size);
	return block;
}

static struct mm_range range_of(const Elf64_Phdr *segment)
{
	return (struct mm_range){ segment->p_vaddr, segment->p_vaddr + segment->p_filesz };
}

static const Elf64_Phdr *segment_of(const struct mm_elf *elf, uintptr_t address, size_t size)
{
	for (const Elf64_Phdr *s = elf->segments; s < elf->segments + elf->segment_count; s++)
		if (size <= s->p_filesz && address - s->p_vaddr <= s->p_filesz - size)
			return s;
	return NULL;
}

bool mm_elf_read(struct mm_elf *elf, uintptr_t address, void *out, size_t size)
{
	const Elf64_Phdr *segment = segment_of(elf, address, size);

	if (!segment)
		return fail(elf, -ENOEXEC);
	return read_at(elf, segment->p_offset + (address - segment->p_vaddr), out, size);
}

struct mm_range mm_elf_code_segment(const struct mm_elf *elf, uintptr_t address)
{
	const Elf64_Phdr *segment = segment_of(elf, address, 1);

	return segment && (segment->p_flags & PF_X) ? range_of(segment) : (struct mm_range){ 0, 0 };
}

static bool is_supported(const Elf64_Ehdr *header)
{
	return !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
	       (header->e_type == ET_DYN || header->e_type == ET_EXEC) &&
	       header->e_machine == mm_cpu.machine && header->e_phentsize == sizeof(Elf64_Phdr) &&
	       (!header->e_shnum || header->e_shentsize == sizeof(Elf64_Shdr));
}

static bool read_segments(struct mm_elf *elf)
{
	Elf64_Phdr segment = { 0 };

	for (size_t i = 0; i < elf->header.e_phnum; i++) {
		if (!read_at(elf, elf->header.e_phoff + i * sizeof(segment), &segment,
			     sizeof(segment)))
			return false;
		if (segment.p_type == PT_GNU_EH_FRAME && segment.p_filesz)
			elf->unwind_header = segment.p_vaddr;
		if (segment.p_type != PT_LOAD || !segment.p_filesz)
			continue;
		if (elf->segment_count == MM_MAX_SEGMENTS || segment.p_vaddr > ADDRESS_LIMIT ||
		    !in_file(elf, segment.p_offset, segment.p_filesz))
			return false;
		elf->segments[elf->segment_count++] = segment;
	}
	return elf->segment_count;
}

/* A table in another encoding, or one that a tool has left behind, counts as none. */
static size_t count_functions(struct mm_elf *elf)
{
	struct mm_unwind_header header = { 0 };

	if (elf->unwind_header && segment_of(elf, elf->unwind_header, sizeof(header)) &&
	    mm_elf_read(elf, elf->unwind_header, &header, sizeof(header)) &&
	    header.format == MM_UNWIND_FORMAT &&
	    segment_of(elf, elf->unwind_header,
		       sizeof(header) + header.count * sizeof(struct mm_unwind_entry)))
		return header.count;
	return 0;
}

int mm_elf_open(struct mm_elf *elf, int fd)
{
	struct stat st = { 0 };
	long ret = mm_syscall(SYS_fstat, fd, &st);

	if (ret)
		return (int)ret;
	elf->fd = fd;
	elf->file_size = (size_t)st.st_size;
	elf->function_count = SIZE_MAX;
	if (!read_at(elf, 0, &elf->header, sizeof(elf->header)) || !is_supported(&elf->header) ||
	    !read_segments(elf))
		fail(elf, -ENOEXEC);
	return elf->error;
}

void mm_elf_open_bare(struct mm_elf *elf, int fd, struct mm_range part)
{
	elf->fd = fd;
	elf->base = part.start;
	elf->file_size = mm_range_len(part);
	/* To the scan, the address 0 means none. */
	elf->segments[elf->segment_count++] = (Elf64_Phdr){ .p_flags = PF_X,
							    .p_vaddr = MM_BLOCK_SIZE,
							    .p_filesz = elf->file_size };
}

static bool next_section(struct mm_elf *elf, struct mm_code_cursor *cursor)
{
	const uint64_t flags = SHF_ALLOC | SHF_EXECINSTR;
	Elf64_Shdr section = { 0 };

	while (elf->header.e_shoff && cursor->section < elf->header.e_shnum) {
		if (!read_at(elf, elf->header.e_shoff + cursor->section++ * sizeof(section),
			     &section, sizeof(section)))
			return false;
		if ((section.sh_flags & flags) != flags || section.sh_type == SHT_NOBITS ||
		    !section.sh_size)
			continue;
		if (!segment_of(elf, section.sh_addr, section.sh_size))
			return fail(elf, -ENOEXEC);
		cursor->code =
			(struct mm_range){ section.sh_addr, section.sh_addr + section.sh_size };
		/* A file with sections of code has no other code. */
		cursor->segment = elf->segment_count;
		return true;
	}
	return false;
}

static bool next_segment(const struct mm_elf *elf, struct mm_code_cursor *cursor)
{
	while (cursor->segment < elf->segment_count) {
		const Elf64_Phdr *segment = &elf->segments[cursor->segment++];

		cursor->code = range_of(segment);
		if (segment->p_flags & PF_X)
			return true;
	}
	return false;
}

bool mm_elf_next_code(struct mm_elf *elf, struct mm_code_cursor *cursor)
{
	if (!next_section(elf, cursor) && (elf->error || !next_segment(elf, cursor)))
		return false;
	cursor->code.start += -cursor->code.start % mm_cpu.alignment;
	cursor->code.end = mm_max(cursor->code.start, cursor->code.end);
	cursor->total_size += mm_range_len(cursor->code);
	/* Sections that overlap could make the scan read a small file for ever. */
	return cursor->total_size <= elf->file_size || fail(elf, -ENOEXEC);
}

/*
 * The entry of a signal trampoline ("zRS") starts a byte early, inside the padding, because an
 * unwinder subtracts one from a return address.
 */
static bool starts_early(struct mm_elf *elf, uintptr_t start, uintptr_t cie)
{
	const size_t augmentation = 9;
	char letters[4];

	return start % 2 && segment_of(elf, cie + augmentation, sizeof(letters)) &&
	       mm_elf_read(elf, cie + augmentation, letters, sizeof(letters)) &&
	       !memcmp(letters, "zRS", sizeof(letters));
}

static struct mm_range read_fde(struct mm_elf *elf, struct mm_unwind_entry entry)
{
	uintptr_t start = elf->unwind_header + (uintptr_t)entry.function;
	uintptr_t at = elf->unwind_header + (uintptr_t)entry.fde;
	struct mm_fde fde = { 0 };

	if (!segment_of(elf, at, sizeof(fde)) || !mm_elf_read(elf, at, &fde, sizeof(fde)) ||
	    !mm_fde_size(&fde, at, start) || !segment_of(elf, start, fde.size))
		return (struct mm_range){ 0, 0 };
	return (struct mm_range){ start + starts_early(elf, start,
						       at + offsetof(struct mm_fde, cie) - fde.cie),
				  start + fde.size };
}

struct mm_range mm_elf_function(struct mm_elf *elf, uintptr_t address, uintptr_t *next)
{
	uintptr_t table = elf->unwind_header + sizeof(struct mm_unwind_header);
	struct mm_unwind_entry entry = { 0 }, found = { 0 };
	size_t low = 0, high;

	if (elf->function_count == SIZE_MAX)
		elf->function_count = count_functions(elf);
	high = elf->function_count;
	*next = UINTPTR_MAX;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		uintptr_t start;

		if (!mm_elf_read(elf, table + middle * sizeof(entry), &entry, sizeof(entry)))
			break;
		start = elf->unwind_header + (uintptr_t)entry.function;
		if (start <= address) {
			found = entry;
			low = middle + 1;
		} else {
			*next = start;
			high = middle;
		}
	}
	return low ? read_fde(elf, found) : (struct mm_range){ 0, 0 };
}
