// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tool.h"

void *mm_need(void *allocated)
{
	if (allocated)
		return allocated;
	fputs("fi_memmon: out of memory\n", stderr);
	exit(MM_EXIT_USAGE);
}

char *mm_format_list(const char *format, va_list args)
{
	char *text;

	return mm_need(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *mm_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = mm_format_list(format, args);
	va_end(args);
	return text;
}

MM_VPRINTF(3) static void put_line(FILE *out, const char *prefix, const char *format, va_list args)
{
	char *text = mm_format_list(format, args);
	size_t end = strlen(text);

	while (end && text[end - 1] == ' ')
		text[--end] = '\0';
	mm_make_plain(text);
	fprintf(out, "%s%s\n", prefix, text);
	free(text);
}

void mm_line(FILE *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(out, "", format, args);
	va_end(args);
}

void mm_complain(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(stderr, "fi_memmon: ", format, args);
	va_end(args);
}

void mm_refuse(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(stderr, "fi_memmon: ", format, args);
	va_end(args);
	exit(MM_EXIT_USAGE);
}

int mm_option(int argc, char **argv, const char *letters, const struct option *options,
	      const char *help)
{
	int letter = getopt_long(argc, argv, letters, options, NULL);
	const char *word = argv[optind - 1];

	if (letter == 'h') {
		fputs(help, stdout);
		exit(mm_exit_status(false));
	}
	if (letter == ':')
		mm_refuse("%s needs a value", word);
	if (letter == '?' && optopt && strncmp(word, "--", 2) != 0)
		mm_refuse("-%c is not an option here; see --help", optopt);
	if (letter == '?')
		mm_refuse("%s is not an option here; see --help", word);
	return letter;
}

long mm_positive(const char *text, long max, const char *what)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < 1 || number > max)
		mm_refuse("\"%s\" is not a %s; use a whole number from 1 to %ld", text, what, max);
	return number;
}

json_t *mm_json_text(const char *bytes, size_t max)
{
	size_t size = 6 * strnlen(bytes, mm_min(max, PTRDIFF_MAX)) + 3;
	struct mm_text text = { mm_need(malloc(size)), size };
	json_t *string;

	mm_text_quote(&text, bytes, max);
	string = json_loads(text.bytes, JSON_DECODE_ANY, NULL);
	free(text.bytes);
	return mm_need(string);
}

void mm_json_print(FILE *out, const json_t *value)
{
	char *text = mm_need(json_dumps(value, JSON_COMPACT));

	fprintf(out, "%s\n", text);
	free(text);
}

bool mm_flush(FILE *out, const char *name)
{
	if (!fflush(out) && !ferror(out))
		return true;
	mm_complain("cannot write %s: %s", name, strerror(errno));
	return false;
}

int mm_exit_status(bool finding)
{
	if (!mm_flush(stdout, "standard output"))
		return MM_EXIT_USAGE;
	return finding ? MM_EXIT_FINDING : MM_EXIT_GOOD;
}

FILE *mm_create(const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file)
		mm_refuse("cannot write %s: %s", path, strerror(errno));
	return file;
}

bool mm_list_has(const char *list, const char *separators, const char *entry)
{
	for (size_t len; *(list += strspn(list, separators)); list += len) {
		len = strcspn(list, separators);
		if (len == strlen(entry) && !strncmp(list, entry, len))
			return true;
	}
	return false;
}
