// SPDX-License-Identifier: BSD-2-Clause
/* Finds reports wherever they are in a file, since standard error puts them in a job's log. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tool.h"

/* The longest report, with room for the indentation that jq adds. */
#define WINDOW (4 * MM_REPORT_MAX)
#define BLANKS " \t\r\n"
/* The most values that are kept for reuse. */
#define MAX_PARSED 256

struct reader {
	const char *name;
	size_t line, found, faults;
	mm_report_visitor *visit;
	void *arg;
};

static bool is_count(const json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool holds_counts(json_t *object)
{
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value)
		if (!is_count(value))
			return false;
	return json_is_object(object);
}

/* Returns the name of a member that is missing or wrong, or NULL. */
static const char *bad_member(const json_t *report)
{
	static const char *const counts[] = { MM_REPORT_KEY, "pid", "hits", "misses" };
	static const char *const groups[] = { "invalidated", "declined" };
	static const char *const optional[] = { "rank", "size" };

	for (size_t i = 0; i < MM_COUNT(counts); i++)
		if (!is_count(json_object_get(report, counts[i])))
			return counts[i];
	for (size_t i = 0; i < MM_COUNT(groups); i++)
		if (!holds_counts(json_object_get(report, groups[i])))
			return groups[i];
	for (size_t i = 0; i < MM_COUNT(optional); i++) {
		const json_t *value = json_object_get(report, optional[i]);

		if (value && !json_is_null(value) && !is_count(value))
			return optional[i];
	}
	return NULL;
}

static void take(struct reader *reader, json_t *report, const char *text, size_t len)
{
	const char *bad = bad_member(report);

	if (is_count(json_object_get(report, MM_REPORT_KEY)) &&
	    mm_get_number(report, MM_REPORT_KEY) != MM_REPORT_FORMAT) {
		mm_complain("%s:%zu: the report is not of format %d; use a newer fi_memmon",
			    reader->name, reader->line, MM_REPORT_FORMAT);
		reader->faults++;
	} else if (bad) {
		mm_complain("%s:%zu: the report's \"%s\" is missing or is not a whole number",
			    reader->name, reader->line, bad);
		reader->faults++;
	} else {
		reader->visit(report, text, len, reader->arg);
		reader->found++;
	}
}

/* Returns the comma or brace that ends the JSON value at `text`, or NULL. */
static char *end_of_value(char *text, const char *limit)
{
	for (int depth = 0; text < limit && *text; text++) {
		if (*text == '"') {
			for (text++; *text != '"'; text += 1 + (*text == '\\' && text[1]))
				if (!*text)
					return NULL;
		} else if (*text == '{' || *text == '[') {
			depth++;
		} else if (*text == '}' || *text == ']' ? !depth-- : *text == ',' && !depth) {
			return text;
		}
	}
	return NULL;
}

static json_t *parse_by_member(char *text, size_t *len, bool nested);

/* Jansson's scanner is slow for counts, which differ from rank to rank. */
static json_t *parse_count(const char *text, size_t len)
{
	bool plain =
		len && len < 19 && strspn(text, "0123456789") == len && (*text != '0' || len == 1);

	return plain ? json_integer(strtoll(text, NULL, 10)) : NULL;
}

/* Returns a new reference, or NULL. */
static json_t *parse_value(char *text, size_t len, bool nested)
{
	static json_t *parsed;
	json_t *value = parse_count(text, len) ?: json_incref(json_object_get(parsed, text));
	size_t used = len;

	if (value)
		return value;
	value = *text == '{' && !nested ? parse_by_member(text, &used, true) : NULL;
	if (!value || used != len) {
		json_decref(value);
		value = json_loads(text, JSON_DECODE_ANY, NULL);
	}
	if (!parsed || json_object_size(parsed) >= MAX_PARSED) {
		json_decref(parsed);
		parsed = mm_need(json_object());
	}
	json_object_set_nocheck(parsed, text, value);
	return value;
}

/* Adds the member at `text` to `object`. Returns the comma or brace after it, or NULL. */
static char *parse_member(json_t *object, char *text, const char *limit, bool nested)
{
	char *name = text + strspn(text, BLANKS), *quote, *colon, *end, after;
	json_t *value;

	if (*name++ != '"')
		return NULL;
	for (quote = name; (*quote >= 'a' && *quote <= 'z') || *quote == '_';)
		quote++;
	if (*quote != '"')
		return NULL;
	colon = quote + 1 + strspn(quote + 1, BLANKS);
	end = *colon == ':' ? end_of_value(colon + 1, limit) : NULL;
	if (!end)
		return NULL;
	after = *end;
	*quote = *end = '\0';
	value = parse_value(colon + 1, (size_t)(end - colon - 1), nested);
	if (value)
		json_object_set_new_nocheck(object, name, value);
	*quote = '"';
	*end = after;
	return value ? end : NULL;
}

/*
 * Most members have the same text in every rank's report, and parsing them again would take most
 * of the time. So this splits an object into members, and has Jansson parse each distinct value
 * once. Returns NULL for anything unusual, which Jansson then reads whole.
 */
static json_t *parse_by_member(char *text, size_t *len, bool nested)
{
	json_t *object = mm_need(json_object());
	char *at = text;

	do
		at = parse_member(object, at + 1, text + *len, nested);
	while (at && *at == ',');
	if (!at || *at != '}') {
		json_decref(object);
		return NULL;
	}
	*len = (size_t)(at + 1 - text);
	return object;
}

static bool opens_report(const char *text, size_t len)
{
	static const char key[] = "\"" MM_REPORT_KEY "\"";
	size_t blank = 1 + strspn(text + 1, BLANKS);

	return blank < len && !strncmp(text + blank, key, mm_min(len - blank, sizeof(key) - 1));
}

/* Tries the object that `text` opens. Returns the number of bytes to move on. */
static size_t try_object(struct reader *reader, char *text, size_t len)
{
	size_t used = mm_min(len, WINDOW);
	json_t *value = parse_by_member(text, &used, false);
	json_error_t error = { 0 };
	bool is_report;

	if (!value) {
		value = json_loadb(text, used, JSON_DISABLE_EOF_CHECK, &error);
		used = (size_t)error.position;
	}
	is_report = json_object_get(value, MM_REPORT_KEY);
	if (is_report) {
		take(reader, value, text, used);
	} else if (opens_report(text, len)) {
		mm_complain("%s:%zu: the report is cut short or damaged: %s", reader->name,
			    reader->line, error.text);
		reader->faults++;
	}
	json_decref(value);
	return is_report ? used : 1;
}

/* Tries the objects that start before `stop`. Returns the number of bytes that are done with. */
static size_t scan(struct reader *reader, char *text, size_t stop, size_t len)
{
	size_t at = 0;

	while (at < stop) {
		const char *brace = memchr(text + at, '{', stop - at);
		size_t next = brace == text + at ? at + try_object(reader, text + at, len - at)
			      : brace		 ? (size_t)(brace - text)
						 : stop;

		for (const char *c = text + at; (c = memchr(c, '\n', (size_t)(text + next - c)));
		     c++)
			reader->line++;
		at = next;
	}
	return at;
}

/* Keeps WINDOW bytes ahead of the scan, so that a file of any size needs little memory. */
static void read_stream(struct reader *reader, FILE *in)
{
	static char text[8 * WINDOW + 1];
	size_t len = fread(text, 1, sizeof(text) - 1, in);
	bool empty = !len;
	bool utf16 = len >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2));

	while (len) {
		size_t done;

		text[len] = '\0';
		done = scan(reader, text, len == sizeof(text) - 1 ? len - WINDOW : len, len);
		memmove(text, text + done, len -= done);
		len += fread(text + len, 1, sizeof(text) - 1 - len, in);
	}
	if (ferror(in)) {
		mm_complain("cannot read %s: %s", reader->name, strerror(errno));
		reader->faults++;
	}
	if (reader->found || reader->faults)
		return;
	if (utf16)
		mm_complain("%s is UTF-16; convert it with iconv -f UTF-16 -t UTF-8", reader->name);
	else
		mm_complain("%s %s", reader->name, empty ? "is empty" : "holds no memmon report");
}

bool mm_read_reports(const char *path, mm_report_visitor *visit, void *arg)
{
	bool piped = !strcmp(path, "-");
	struct reader reader = { piped ? "standard input" : path, 1, .visit = visit, .arg = arg };
	FILE *in = piped ? stdin : fopen(path, "re");

	if (!in) {
		mm_complain("cannot read %s: %s", path, strerror(errno));
		return false;
	}
	read_stream(&reader, in);
	if (!piped)
		fclose(in);
	return reader.found && !reader.faults;
}
