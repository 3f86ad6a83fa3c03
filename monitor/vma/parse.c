// SPDX-License-Identifier: BSD-2-Clause
/* The format of /proc/PID/maps, and what its names mean. */
#include <string.h>

#include "vma.h"

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool names_segment(const char *name)
{
	return starts_with(name, "/SYSV") && strspn(name + 5, "0123456789abcdef") == 8 &&
	       !strcmp(name + 13, " (deleted)");
}

unsigned int mm_vma_kind(const struct mm_mapping *mapping, const char *name)
{
	/* The kernel's own files live on mounts that have no device. */
	if (mapping->device_major)
		return MM_FILE;
	/* Before the inode is looked at: that of a segment is its id, which can be 0. */
	if (names_segment(name))
		return MM_SEGMENT;
	if (!mapping->inode && name[0] != '/')
		return MM_PRIVATE;
	if (!strcmp(name, "/dev/zero"))
		return MM_PRIVATE;
	/* Not "[anon_shmem:NAME]": the mapping of a memfd or of tmpfs can be given a name too. */
	if (!strcmp(name, MM_SHARED_NAME))
		return MM_SHARED;
	if (!strcmp(name, "/anon_hugepage (deleted)"))
		return MM_HUGE;
	if (starts_with(name, "/dev/nvidia-uvm"))
		return MM_NVIDIA | MM_MANAGED;
	return starts_with(name, "/dev/nvidia") ? MM_NVIDIA : MM_FILE;
}

/* Reads a number and the character that ends it. */
static bool field(const char **text, unsigned int base, char end, uint64_t *number)
{
	const char *at = *text;

	for (*number = 0; *at != end; at++) {
		unsigned int digit = *at >= '0' && *at <= '9'	? (unsigned int)(*at - '0')
				     : *at >= 'a' && *at <= 'f' ? (unsigned int)(*at - 'a' + 10)
								: base;

		if (!*at && base == 10 && at != *text)
			break;
		if (digit >= base || __builtin_mul_overflow(*number, base, number) ||
		    __builtin_add_overflow(*number, digit, number))
			return false;
	}
	if (at == *text)
		return false;
	*text = *at ? at + 1 : at;
	return true;
}

bool mm_vma_parse(const char *line, struct mm_mapping *mapping)
{
	uint64_t start, end, major, minor;
	const char *permissions;

	*mapping = (struct mm_mapping){ 0 };
	if (!field(&line, 16, '-', &start) || !field(&line, 16, ' ', &end) || start >= end ||
	    strnlen(line, 5) < 5 || line[4] != ' ')
		return false;
	permissions = line;
	line += 5;
	if (!field(&line, 16, ' ', &mapping->offset) || !field(&line, 16, ':', &major) ||
	    !field(&line, 16, ' ', &minor) || !field(&line, 10, ' ', &mapping->inode))
		return false;
	mapping->range = (struct mm_range){ start, end };
	mapping->device_major = (unsigned int)mm_min(major, ~0U);
	mapping->device_minor = (unsigned int)mm_min(minor, ~0U);
	mapping->shared = permissions[3] == 's';
	mapping->no_access = !strncmp(permissions, "---", 3);
	mapping->name = line + strspn(line, " ");
	mapping->kind =
		mm_vma_kind(mapping, mapping->name) | (permissions[2] == 'x' ? MM_EXECUTABLE : 0);
	return true;
}
