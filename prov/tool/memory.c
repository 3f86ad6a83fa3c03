// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>
#include <stdarg.h>

#include "tool.h"

static void **kept, *strings;
static size_t kept_count;

/* An array is full when its count is a power of two. */
void *mm_grow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : mm_need(reallocarray(array, 2 * count ?: 1, size));
}

void *mm_keep(void *allocated)
{
	if (allocated)
		MM_APPEND(kept, kept_count, allocated);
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

const char *mm_intern(const char *text)
{
	const char **node = tfind(text, &strings, by_text);

	if (!node)
		node = mm_need(tsearch(mm_need(strdup(text)), &strings, by_text));
	return *node;
}

const char *mm_phrase(const char *format, ...)
{
	const char *phrase;
	va_list args;
	char *text;

	va_start(args, format);
	text = mm_format_list(format, args);
	va_end(args);
	phrase = mm_intern(text);
	free(text);
	return phrase;
}

void mm_forget(void)
{
	while (kept_count)
		free(kept[--kept_count]);
	tdestroy(strings, free);
	strings = NULL;
}
