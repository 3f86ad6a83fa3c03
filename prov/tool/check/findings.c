// SPDX-License-Identifier: BSD-2-Clause
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

/* The names of the roles in which memmon is not the monitor are codes too. */
static const char other_codes[] =
	"plugin_broken,libfabric_failed,other_monitor,bad_setting,no_source,no_connection,"
	"low_memlock,stale,stale_inline,hung,crashed,failed,stock,no_device,not_default,"
	"no_memhooks,no_userfaultfd,program_unknown,program_not_default,program_providers";

static json_t *accepted_codes, *findings, *notes;

static bool is_code(const char *word)
{
	for (enum mm_why why = 0; why < MM_WHY_OWN_CACHE; why++)
		if (why != MM_WHY_MONITOR && !strcmp(word, mm_meanings[why].role))
			return true;
	return mm_list_has(other_codes, ",", word);
}

void mm_accept(const char *codes)
{
	char *copy = mm_format("%s", codes), *rest = copy;

	accepted_codes = accepted_codes ?: mm_need(json_object());
	for (const char *code; (code = strsep(&rest, ", "));) {
		if (*code && !is_code(code))
			mm_refuse("\"%s\" is not the code of a finding; fi_memmon(1) lists them",
				  code);
		json_object_set_new(accepted_codes, code, json_true());
	}
	free(copy);
}

MM_VPRINTF(3) static void add(json_t **list, const char *code, const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0)
		text = mm_need(NULL);
	*list = *list ?: mm_need(json_array());
	json_array_append_new(
		*list, json_pack("{s:s,s:o}", "code", code, "text", mm_json_format("%s", text)));
	free(text);
}

void mm_finding(const char *code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add(&findings, code, format, args);
	va_end(args);
}

void mm_note(const char *code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add(&notes, code, format, args);
	va_end(args);
}

void mm_findings_export(json_t *result)
{
	json_t *texts = mm_get_or_add(result, "findings", json_array);
	json_t *codes = mm_get_or_add(result, "finding_codes", json_array);
	json_t *accepted = mm_get_or_add(result, "accepted", json_array), *finding;
	size_t i;

	json_array_foreach(findings, i, finding) {
		if (mm_get_flag(accepted_codes, mm_get_text(finding, "code", ""))) {
			json_array_append(accepted, finding);
		} else {
			json_array_append(texts, json_object_get(finding, "text"));
			json_array_append(codes, json_object_get(finding, "code"));
		}
	}
	json_array_extend(mm_get_or_add(result, "notes", json_array), notes);
}
