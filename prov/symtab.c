// SPDX-License-Identifier: BSD-2-Clause
/* Finds libfabric's functions in a file that has a copy of libfabric built in. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common.h"

#define OUR_CLASS (sizeof(long) == 8 ? ELFCLASS64 : ELFCLASS32)

/* Returns NULL unless the bytes lie in the file, at an offset that suits `alignment`. */
static const void *part(const struct mm_symtab *file, size_t offset, size_t len, size_t alignment)
{
	return offset <= file->size && len <= file->size - offset && !(offset % alignment)
		       ? file->bytes + offset
		       : NULL;
}

bool mm_symtab_map(struct mm_symtab *file, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct flock lock = { .l_type = F_WRLCK };
	void *bytes = MAP_FAILED;
	struct stat status;

	*file = (struct mm_symtab){ 0 };
	if (fd < 0)
		return false;
	if (!fstat(fd, &status) && (size_t)status.st_size >= sizeof(ElfW(Ehdr)))
		bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	/* close() would drop the POSIX lock that a program may hold on its own file. */
	if (fcntl(fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK)
		close(fd);
	if (bytes == MAP_FAILED)
		return false;
	*file = (struct mm_symtab){ bytes, (size_t)status.st_size };
	if (memcmp(bytes, ELFMAG, SELFMAG) != 0 || file->bytes[EI_CLASS] != OUR_CLASS)
		mm_symtab_unmap(file);
	return file->bytes;
}

void mm_symtab_unmap(struct mm_symtab *file)
{
	if (file->bytes)
		munmap((void *)file->bytes, file->size);
	*file = (struct mm_symtab){ 0 };
}

bool mm_symtab_matches(const struct mm_symtab *file, const struct dl_phdr_info *object)
{
	const ElfW(Ehdr) *header = (const void *)file->bytes;
	size_t len = object->dlpi_phnum * sizeof(ElfW(Phdr));
	const void *segments = header ? part(file, header->e_phoff, len, 1) : NULL;

	return segments && !memcmp(segments, object->dlpi_phdr, len);
}

/* Where libfabric versions its symbols, fi_open is "fi_open@@FABRIC_1.5" and "fi_open_". */
static bool is_spelling_of(const char *found, const char *name)
{
	size_t len = strlen(name);

	return !strncmp(found, name, len) &&
	       (!found[len] || !strcmp(found + len, "_") || !strncmp(found + len, "@@", 2));
}

static ElfW(Addr) search(const struct mm_symtab *file, const ElfW(Shdr) * table,
			 const ElfW(Shdr) * strings, const char *name)
{
	const ElfW(Sym) *symbols = part(file, table->sh_offset, table->sh_size, sizeof(long));
	const char *names = part(file, strings->sh_offset, strings->sh_size, 1);

	if (!symbols || !names || !strings->sh_size || names[strings->sh_size - 1])
		return 0;
	for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++)
		if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
		    symbols[i].st_shndx != SHN_UNDEF && symbols[i].st_name < strings->sh_size &&
		    is_spelling_of(names + symbols[i].st_name, name))
			return symbols[i].st_value;
	return 0;
}

ElfW(Addr) mm_symtab_function(const struct mm_symtab *file, const char *name)
{
	const ElfW(Ehdr) *header = (const void *)file->bytes;
	const ElfW(Shdr) *sections =
		header ? part(file, header->e_shoff, header->e_shnum * sizeof(*sections),
			      sizeof(long))
		       : NULL;
	ElfW(Addr) address = 0;

	for (size_t i = 0; sections && i < header->e_shnum && !address; i++)
		if ((sections[i].sh_type == SHT_SYMTAB || sections[i].sh_type == SHT_DYNSYM) &&
		    sections[i].sh_link < header->e_shnum)
			address = search(file, &sections[i], &sections[sections[i].sh_link], name);
	return address;
}
