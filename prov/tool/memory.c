// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>
#include <stdarg.h>

#include "tool.h"

static MM_LIST(void *) kept;
static void *strings;

void *mm_need(void *allocated)
{
	if (allocated)
		return allocated;
	fputs("fi_memmon: out of memory\n", stderr);
	exit(MM_EXIT_USAGE);
}

char *mm_format(const char *format, ...)
{
	va_list args;
	char *text;
	int len;

	va_start(args, format);
	len = vasprintf(&text, format, args);
	va_end(args);
	return mm_need(len < 0 ? NULL : text);
}

/* An array is full when its count is a power of two. */
void *mm_grow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : mm_need(reallocarray(array, 2 * count ?: 1, size));
}

void *mm_keep(void *allocated)
{
	if (allocated)
		MM_APPEND(kept, allocated);
	return allocated;
}

void *mm_array(size_t count, size_t size)
{
	return mm_keep(mm_need(calloc(count ?: 1, size)));
}

static int by_text(const void *left, const void *right)
{
	return strcmp(left, right);
}

const char *mm_intern(char *text)
{
	const char **node = mm_need(tsearch(text, &strings, by_text));

	if (*node != text)
		free(text);
	return *node;
}

void mm_forget(void)
{
	while (kept.count)
		free(kept.at[--kept.count]);
	tdestroy(strings, free);
	strings = NULL;
}
