// SPDX-License-Identifier: BSD-2-Clause
#include <getopt.h>

#include "tool.h"

#define MAX_OPTIONS 16

void mm_put_line(FILE *out, char *text)
{
	for (size_t end = strlen(text); end && text[end - 1] == ' ';)
		text[--end] = '\0';
	mm_make_plain(text);
	fprintf(out, "%s\n", text);
	free(text);
}

static _Noreturn void show_help(const char *usage, const struct mm_option *option)
{
	printf("Usage: fi_memmon %s\n", usage);
	for (; option->name; option++)
		printf("  -%c, --%-17s %s\n", option->letter,
		       mm_phrase("%s %s", option->name, option->argument ?: ""), option->help);
	printf("  -h, --%-17s show this text\n", "help");
	exit(mm_exit_status(false));
}

static void take(const struct mm_option *option)
{
	if (option->flag)
		*option->flag = true;
	else if (!*option->value || option->if_repeated == MM_LAST_COUNTS)
		*option->value = optarg;
	else if (option->if_repeated == MM_JOIN_BY_COMMAS)
		*option->value = mm_phrase("%s,%s", *option->value, optarg);
	else
		mm_refuse("--%s can be given only once", option->name);
}

char **mm_parse(int argc, char **argv, const char *usage, const struct mm_option *options,
		bool end_at_word)
{
	struct option names[MAX_OPTIONS] = { { "help", no_argument, NULL, 'h' } };
	const char *letters = end_at_word ? "+:h" : ":h";
	const struct mm_option *option;

	for (option = options; option->name; option++) {
		names[option - options + 1] =
			(struct option){ option->name, !option->flag, NULL, option->letter };
		letters = mm_phrase("%s%c%s", letters, option->letter, option->flag ? "" : ":");
	}
	/* Zero makes glibc forget an earlier "+" too. */
	optind = 0;
	for (int letter; (letter = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
		const char *word = argv[optind - 1];

		if (letter == 'h')
			show_help(usage, options);
		if (letter == ':')
			mm_refuse("%s needs a value", word);
		if (letter == '?')
			mm_refuse("%s is not an option here; see --help",
				  strncmp(word, "--", 2) ? mm_phrase("-%c", optopt) : word);
		for (option = options; option->letter != letter;)
			option++;
		take(option);
	}
	return argv + optind;
}

json_t *mm_json_text(const char *bytes, size_t max)
{
	struct mm_text text = { .size = 6 * strnlen(bytes ?: "", mm_min(max, PTRDIFF_MAX)) + 3 };
	json_t *string;

	if (!bytes)
		return json_null();
	text.bytes = mm_need(malloc(text.size));
	mm_text_quote(&text, bytes, max);
	string = json_loads(text.bytes, JSON_DECODE_ANY, NULL);
	free(text.bytes);
	return mm_need(string);
}

bool mm_flush(FILE *out, const char *name)
{
	if (!fflush(out) && !ferror(out))
		return true;
	mm_complain("cannot write %s: %m", name);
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
		mm_refuse("cannot write %s: %m", path);
	return file;
}

char *mm_read_all(FILE *in)
{
	char *text = NULL;
	size_t size = 0;
	bool any = in && getdelim(&text, &size, '\0', in) > 0;

	if (in)
		fclose(in);
	mm_keep(text);
	return any ? text : mm_array(1, 1);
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
