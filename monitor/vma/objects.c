// SPDX-License-Identifier: BSD-2-Clause
/*
 * The loaded objects, as /proc/self/maps shows them. dl_iterate_phdr() takes a lock that a
 * profiler's signal handler wants too, and that a child forked beside dlopen() never gets. It also
 * lists only one of the loader's namespaces.
 */
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "vma.h"

_Atomic unsigned long mm_objects_version = 1;

static struct mm_object *list; /* the highest first */
static unsigned long listed_version;

struct listing {
	struct mm_object *list;
	struct mm_mapping header; /* the last at offset 0, until an object has taken it */
	bool failed;
};

static bool is_same_file(const struct mm_mapping *a, const struct mm_mapping *b)
{
	return a->inode == b->inode && a->device_major == b->device_major &&
	       a->device_minor == b->device_minor;
}

static bool add_mapping(const struct mm_mapping *mapping, void *arg)
{
	bool is_code = mapping->kind & MM_EXECUTABLE;
	struct listing *listing = arg;
	struct mm_mapping *header = &listing->header;
	struct mm_object *object = listing->list;

	if (!(mapping->kind & MM_FILE) || mapping->shared)
		return true;
	/* In a small file from lld, the code begins in the header's page, and maps that again. */
	if (!mapping->offset && !(is_code && is_same_file(header, mapping) &&
				  mm_range_len(header->range) == mm_page_size))
		*header = *mapping;
	if (is_code && is_same_file(header, mapping)) {
		object = calloc(1, sizeof(*object) + strlen(mapping->name) + 1);
		listing->failed = !object;
		if (!object)
			return false;
		object->next = listing->list;
		object->header = *header;
		object->header.name = memcpy(object->path, mapping->name, strlen(mapping->name));
		listing->list = object;
		header->inode = 0;
	}
	if (object && is_same_file(&object->header, mapping))
		object->end = mapping->range.end;
	return true;
}

bool mm_objects_list(void)
{
	unsigned long version = mm_objects_version;
	struct listing listing = { 0 };
	struct mm_object *old = list;

	if (version == listed_version)
		return true;
	if (!mm_vma_scan(add_mapping, &listing) && !listing.failed)
		listed_version = version;
	list = listing.list;
	for (struct mm_object *next; old; old = next) {
		next = old->next;
		free(old);
	}
	return version == listed_version;
}

/* The highest object that starts at or below an address. */
static const struct mm_object *object_below(uintptr_t address)
{
	const struct mm_object *object;

	mm_objects_list();
	for (object = list; object && object->header.range.start > address;)
		object = object->next;
	return object;
}

const struct mm_object *mm_object_at(uintptr_t address)
{
	const struct mm_object *object = object_below(address);

	return object && address < object->end ? object : NULL;
}

const struct mm_object *mm_object_named(const char *prefix, const struct mm_object *previous)
{
	const struct mm_object *object = previous ? previous->next : object_below(UINTPTR_MAX);

	while (object && !mm_path_is_named(object->path, prefix))
		object = object->next;
	return object;
}

/* `page` is the object's first page, or a copy of it. */
static bool parse_header(const struct mm_object *object, const void *page, size_t size,
			 struct dl_phdr_info *elf)
{
	const ElfW(Ehdr) *header = page;

	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff > size ||
	    header->e_phnum * sizeof(ElfW(Phdr)) > size - header->e_phoff)
		return false;
	*elf = (struct dl_phdr_info){ 0, object->path,
				      (const void *)((char *)page + header->e_phoff),
				      header->e_phnum };
	elf->dlpi_addr = object->header.range.start - mm_segment(elf, PT_LOAD, 0).start;
	return true;
}

bool mm_segment_owner(uintptr_t address, struct dl_phdr_info *elf)
{
	const struct mm_object *object = mm_object_at(address);

	return object && !object->header.no_access &&
	       parse_header(object, (void *)object->header.range.start,
			    mm_range_len(object->header.range), elf) &&
	       !mm_range_empty(mm_segment(elf, PT_LOAD, address));
}

static bool is_program(const struct mm_object *object)
{
	uintptr_t entry = getauxval(AT_ENTRY);

	return entry >= object->header.range.start && entry < object->end;
}

/* An inline mmap() may have put another file where the VMA cache has one, so names count too. */
static bool has_name_of(const struct mm_object *object, const struct mm_mapping *mapping)
{
	static char names[2][PATH_MAX];

	mm_vma_path(object->header.range, names[0], sizeof(names[0]));
	mm_vma_path(mapping->range, names[1], sizeof(names[1]));
	return !strcmp(names[0], names[1]);
}

/*
 * Whether the object is an ELF file with a PT_LOAD segment in the range, or else `unreadable`.
 * Another thread may unmap the header, so the kernel copies it.
 */
static bool loads(const struct mm_object *object, struct mm_range range, bool unreadable)
{
	alignas(ElfW(Phdr)) char copy[2048] = "";
	struct iovec to = { copy, sizeof(copy) };
	struct iovec from = { (void *)object->header.range.start, sizeof(copy) };
	struct dl_phdr_info elf;

	if (mm_syscall(SYS_process_vm_readv, mm_syscall(SYS_gettid), &to, 1, &from, 1) < 0)
		return unreadable;
	if (!parse_header(object, copy, sizeof(copy), &elf))
		return false;
	for (const ElfW(Phdr) *s = elf.dlpi_phdr; s < elf.dlpi_phdr + elf.dlpi_phnum; s++) {
		uintptr_t start = elf.dlpi_addr + s->p_vaddr;

		if (s->p_type == PT_LOAD &&
		    mm_range_overlaps(range, (struct mm_range){ start, start + s->p_memsz }))
			return true;
	}
	return false;
}

/* A file of data that the program has mapped with PROT_EXEC looks like a library's code. */
unsigned int mm_object_kind(const struct mm_mapping *mapping)
{
	const struct mm_object *object =
		mapping->shared ? NULL : mm_object_at(mapping->range.start);
	unsigned int executable = mapping->kind & MM_EXECUTABLE;

	if (!object || object->header.inode != mapping->inode ||
	    (!mm_vma_can_query() && !has_name_of(object, mapping)))
		return mapping->kind;
	if (is_program(object))
		return MM_PROGRAM_DATA | executable;
	return executable || !loads(object, mapping->range, false) ? mapping->kind
								   : MM_LIBRARY_DATA;
}

/* Only the ELF header tells where .bss ends. */
bool mm_vma_in_library(struct mm_range range)
{
	const struct mm_object *object = object_below(range.end - 1);

	if (!object || is_program(object))
		return !object && !mm_objects_list();
	return range.start < object->end || loads(object, range, true);
}

/* On overlayfs with xino=on, fstat() gives another inode number than /proc/self/maps does. */
static bool is_mapped_file(long fd, const struct mm_mapping *mapping)
{
	struct mm_mapping own;
	struct stat st = { 0 };
	long page;
	bool same;

	if (!mm_syscall(SYS_fstat, fd, &st) && st.st_ino == mapping->inode)
		return true;
	page = mm_mmap(0, mm_page_size, PROT_NONE, MAP_PRIVATE, (int)fd, 0);
	if (mm_failed(page))
		return false;
	same = !mm_vma_read((uintptr_t)page, &own) && is_same_file(&own, mapping);
	mm_syscall(SYS_munmap, page, mm_page_size);
	return same;
}

/* Opening a device can act on it, so only a regular file is opened. */
static long open_if_mapped(const char *path, const struct mm_mapping *mapping)
{
	struct stat st = { 0 };
	long fd;

	if (mm_syscall(SYS_newfstatat, AT_FDCWD, path, &st, 0) || !S_ISREG(st.st_mode))
		return -ESTALE;
	fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || is_mapped_file(fd, mapping))
		return fd;
	mm_syscall(SYS_close, fd);
	return -ESTALE;
}

/* The program's file stays within reach when it has been replaced. */
long mm_mapping_open(const struct mm_mapping *mapping)
{
	long fd = open_if_mapped(mapping->name, mapping);

	return fd == -ESTALE ? open_if_mapped("/proc/thread-self/exe", mapping) : fd;
}
