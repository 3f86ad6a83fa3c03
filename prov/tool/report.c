// SPDX-License-Identifier: BSD-2-Clause
/* Finds reports wherever they are in a file, since standard error puts them in a job's log. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "report/format.h"
#include "summary.h"

#define MAX_ROWS 16
/* A larger rank is a damaged number, and must not make a list of that length. */
#define MAX_RANK (1 << 24)
/* Leaves room for a report that jq has indented. */
#define WINDOW (4 * MM_REPORT_MAX)

static const char help[] =
	"Usage: fi_memmon report [OPTION...] FILE...\n"
	"Merges the reports that FI_MEMMON_REPORT wrote, and names the ranks that differ.\n"
	"A file may hold many reports, among other text; - is standard input.\n\n"
	"  -j, --json  print JSON\n"
	"  -h, --help  show this text\n";

struct reader {
	const char *name;
	size_t line, found, faults;
	json_t *reports;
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
	const json_t *rank = json_object_get(report, "rank");

	for (size_t i = 0; i < MM_COUNT(counts); i++)
		if (!is_count(json_object_get(report, counts[i])))
			return counts[i];
	for (size_t i = 0; i < MM_COUNT(groups); i++)
		if (!holds_counts(json_object_get(report, groups[i])))
			return groups[i];
	return !rank || json_is_null(rank) || is_count(rank) ? NULL : "rank";
}

static void take(struct reader *reader, json_t *report)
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
		json_array_append(reader->reports, report);
		reader->found++;
	}
}

static bool opens_report(const char *text, size_t len)
{
	static const char key[] = "\"" MM_REPORT_KEY "\"";
	size_t blank = 1 + strspn(text + 1, " \t\r\n");

	return blank < len && !strncmp(text + blank, key, mm_min(len - blank, sizeof(key) - 1));
}

/* Tries the object that `text` opens. Returns the number of bytes to move on. */
static size_t try_object(struct reader *reader, const char *text, size_t len)
{
	json_error_t error;
	json_t *value = json_loadb(text, mm_min(len, WINDOW), JSON_DISABLE_EOF_CHECK, &error);
	bool is_report = json_object_get(value, MM_REPORT_KEY);

	if (is_report) {
		take(reader, value);
	} else if (opens_report(text, len)) {
		mm_complain("%s:%zu: the report is cut short or damaged: %s", reader->name,
			    reader->line, error.text);
		reader->faults++;
	}
	json_decref(value);
	return is_report ? (size_t)error.position : 1;
}

static void scan(struct reader *reader, const char *text, size_t len)
{
	for (size_t at = 0, next = 0; at < len; at++) {
		reader->line += text[at] == '\n';
		if (at >= next && text[at] == '{')
			next = at + try_object(reader, text + at, len - at);
	}
	if (reader->found || reader->faults)
		return;
	if (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2))
		mm_complain("%s is UTF-16; convert it with iconv -f UTF-16 -t UTF-8", reader->name);
	else
		mm_complain("%s %s", reader->name, len ? "holds no memmon report" : "is empty");
}

/* Returns false, after a message, unless the file held reports and all of them were sound. */
static bool read_file(const char *path, json_t *reports)
{
	bool piped = !strcmp(path, "-");
	struct reader reader = { piped ? "standard input" : path, 1, .reports = reports };
	FILE *in = piped ? stdin : fopen(path, "re"), *copy;
	int error = in ? 0 : errno;
	char *text = NULL, block[BUFSIZ];
	size_t len = 0;

	copy = mm_need(open_memstream(&text, &len));
	for (size_t got; in && (got = fread(block, 1, sizeof(block), in));)
		if (fwrite(block, 1, got, copy) != got)
			mm_need(NULL);
	if (in && ferror(in))
		error = errno;
	fclose(copy);
	if (in && !piped)
		fclose(in);
	if (error)
		mm_complain("cannot read %s: %s", reader.name, strerror(error));
	else
		scan(&reader, mm_need(text), len);
	free(text);
	return reader.found && !reader.faults;
}

/* A rank that was killed leaves a gap. The reports are in order of rank. */
static json_t *missing_ranks(const json_t *reports)
{
	json_t *missing = mm_need(json_array()), *report;
	json_int_t next = -1;
	size_t i;

	json_array_foreach(reports, i, report) {
		json_int_t rank = mm_get_number(report, "rank");

		if (!json_is_integer(json_object_get(report, "rank")) || rank > MAX_RANK)
			continue;
		/* One file of a job says nothing about the others. */
		for (next = next < 0 && json_array_size(reports) > 1 ? 0 : next;
		     next >= 0 && next < rank; next++)
			json_array_append_new(missing, json_integer(next));
		next = rank + 1;
	}
	return missing;
}

int mm_report_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	bool json = false, sound = true;
	json_t *reports, *summary;

	while (mm_option(argc, argv, ":jh", options, help) != -1)
		json = true;
	if (optind == argc)
		mm_refuse("report needs the files that FI_MEMMON_REPORT named");
	reports = mm_need(json_array());
	while (optind < argc)
		sound &= read_file(argv[optind++], reports);
	if (!json_array_size(reports)) {
		json_decref(reports);
		return MM_EXIT_USAGE;
	}
	summary = mm_summary(reports);
	json_object_set_new(summary, "missing_ranks",
			    missing_ranks(json_object_get(summary, "processes")));
	if (json)
		mm_json_print(stdout, summary);
	else
		mm_summary_print(stdout, summary, MAX_ROWS);
	sound &= !mm_summary_has_finding(summary);
	json_decref(summary);
	return mm_exit_status(!sound);
}
