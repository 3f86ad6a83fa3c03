// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds reports wherever they are in a file, since standard error puts them in a job's log. Jansson
 * sees only the text between the keys of the reports before and after, so time grows with length.
 */
#include "summary.h"

#define KEY "\"" MM_REPORT_KEY "\""
#define MAX_FAULTS 10

struct reader {
	struct mm_processes *list;
	const char *name;
	size_t line, found, faults;
	const char *counted; /* `line` is the number of the line at this place */
};

static const struct {
	const char *magic, *advice;
} encodings[] = {
	{ "\x1f\x8b", "compressed with gzip; use zcat FILE | fi_memmon report -" },
	{ "BZh", "compressed with bzip2; use bzcat FILE | fi_memmon report -" },
	{ "\xfd\x37zXZ", "compressed with xz; use xzcat FILE | fi_memmon report -" },
	{ "\x28\xb5\x2f\xfd", "compressed with zstd; use zstdcat FILE | fi_memmon report -" },
	{ "PK\x03\x04", "compressed with zip; use unzip -p FILE | fi_memmon report -" },
	{ "\xff\xfe", "UTF-16; convert it with iconv -f UTF-16 -t UTF-8" },
	{ "\xfe\xff", "UTF-16; convert it with iconv -f UTF-16 -t UTF-8" },
};

static void count_lines(struct reader *reader, const char *to)
{
	for (const char *c = reader->counted; (c = memchr(c, '\n', (size_t)(to - c))); c++)
		reader->line++;
	reader->counted = to;
}

static void fault(struct reader *reader, const char *at, const char *what, const char *detail)
{
	count_lines(reader, at);
	if (reader->faults++ < MAX_FAULTS)
		mm_complain("%s:%zu: %s%s", reader->name, reader->line, what, detail);
}

/* Returns `end` if there is none. `end` is followed by a zero. */
static const char *next_key(const char *at, const char *end)
{
	while ((at = memmem(at, (size_t)(end - at), KEY, strlen(KEY)))) {
		const char *after = at + strlen(KEY);

		if (after[strspn(after, " \t\r\n")] == ':')
			return at;
		at = after;
	}
	return end;
}

/* The brace of the object that has this key, which need not be first after "jq -S"; or NULL. */
static const char *opening_brace(const char *floor, const char *key)
{
	bool quoted = false;
	size_t depth = 0;

	while (key-- > floor) {
		/* Within a string, a quote that follows no backslash is its first. */
		if (*key == '"' && !(quoted && key > floor && key[-1] == '\\'))
			quoted = !quoted;
		else if (!quoted && *key == '}')
			depth++;
		else if (!quoted && *key == '{' && !depth--)
			return key;
	}
	return NULL;
}

/* Reads the report that has this key, and lies between `floor` and `end`. Returns where it ends. */
static const char *take(struct reader *reader, const char *floor, const char *key, const char *end)
{
	json_error_t error = { .text = "its beginning is lacking" };
	const char *start = opening_brace(floor, key), *wrong;
	size_t len = start ? mm_min((size_t)(end - start), MM_MAX_REPORT) : 0;
	json_t *report = start ? json_loadb(start, len, JSON_DISABLE_EOF_CHECK, &error) : NULL;

	if (!report) {
		if ((size_t)error.position == MM_MAX_REPORT)
			fault(reader, start, "the report is longer than the limit of ",
			      mm_bytes(MM_MAX_REPORT));
		else
			fault(reader, start ?: key,
			      "the report is cut short or damaged: ", error.text);
		return key + strlen(KEY);
	}
	wrong = mm_processes_add(reader->list, report, start, (size_t)error.position);
	json_decref(report);
	if (wrong)
		fault(reader, start, wrong, "");
	reader->found += !wrong;
	return start + error.position > key ? start + error.position : key + strlen(KEY);
}

/* Reads the reports whose keys come before `stop`. Returns how far the text is done with. */
static const char *scan(struct reader *reader, const char *done, const char *stop, const char *end)
{
	for (const char *key = next_key(done, end), *next; key < stop; key = next) {
		next = next_key(key + strlen(KEY), end);
		done = take(reader, done, key, next);
	}
	return done;
}

/* A writer that was cut off may not have come to the end of the key. */
static void check_tail(struct reader *reader, const char *done, const char *end)
{
	const char *brace = memrchr(done, '{', (size_t)(end - done));

	if (brace && end - brace > 2 && !strncmp(brace + 1, KEY, (size_t)(end - brace - 1)))
		fault(reader, brace, "the report is cut short", "");
}

/* Keeps a report's length around each key, so that little memory does. Returns a fault, or NULL. */
static const char *read_stream(struct reader *reader, FILE *in)
{
	static char text[8 * MM_MAX_REPORT + 1];
	const size_t room = sizeof(text) - 1;
	size_t len = fread(text, 1, room, in);
	const char *done;
	int64_t passed = 0;

	text[len] = '\0';
	for (size_t i = 0; i < MM_COUNT(encodings); i++)
		if (!strncmp(text, encodings[i].magic, strlen(encodings[i].magic)))
			return mm_phrase("is %s", encodings[i].advice);
	for (reader->counted = text; len == room; text[len] = '\0') {
		const char *stop = text + len - MM_MAX_REPORT;

		done = scan(reader, text, stop, text + len);
		done = done > stop - MM_MAX_REPORT ? done : stop - MM_MAX_REPORT;
		if ((passed += done - text) > MM_MAX_FILE)
			return mm_phrase("is longer than the limit of %s", mm_bytes(MM_MAX_FILE));
		count_lines(reader, done);
		len -= (size_t)(done - text);
		reader->counted = memmove(text, done, len);
		len += fread(text + len, 1, room - len, in);
	}
	check_tail(reader, scan(reader, text, text + len, text + len), text + len);
	if (reader->faults > MAX_FAULTS)
		return mm_phrase("has %zu more bad reports", reader->faults - MAX_FAULTS);
	if (reader->found || reader->faults)
		return NULL;
	return len ? "holds no memmon report" : "is empty";
}

void mm_read_reports(struct mm_processes *list, const char *path)
{
	bool piped = !strcmp(path, "-");
	struct reader reader = { list, piped ? "standard input" : path, .line = 1 };
	FILE *in = piped ? stdin : fopen(path, "re");
	const char *wrong = NULL;
	struct stat status;

	if (in && !fstat(fileno(in), &status) && status.st_size > MM_MAX_FILE)
		wrong = mm_phrase("is longer than the limit of %s", mm_bytes(MM_MAX_FILE));
	else if (in)
		wrong = read_stream(&reader, in);
	if (!in || ferror(in))
		mm_complain("cannot read %s: %m", reader.name);
	else if (wrong)
		mm_complain("%s %s", reader.name, wrong);
	list->incomplete |= !in || ferror(in) || wrong || reader.faults;
	if (in && !piped)
		fclose(in);
}
