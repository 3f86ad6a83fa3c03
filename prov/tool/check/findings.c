// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "check.h"

/* The names of the roles in which memmon is not the monitor are codes too. */
static const char other_codes[] =
	"plugin_broken,libfabric_failed,other_monitor,no_source,no_connection,"
	"low_memlock,stale,stale_inline,hung,crashed,failed,stock,no_device,not_default,"
	"no_memhooks,no_userfaultfd,program_unknown,program_not_default,program_providers";

enum weight { NOTE, ACCEPTED, FINDING, WEIGHTS };

struct remark {
	const char *code, *text;
};

static struct {
	struct remark *at;
	size_t count;
} remarks[WEIGHTS];

static const char *accepted_codes = "";
static json_t *result;

void mm_result_as_json(void)
{
	result = result ?: mm_need(json_object());
}

void mm_show_text(const char *label, const char *text)
{
	if (!result)
		mm_line(stdout, "%-*s%s", label ? 15 : 0, label ?: "", text);
}

void mm_put(const char *key, json_t *value)
{
	if (result)
		json_object_set_new(result, key, value ?: json_null());
	else
		json_decref(value);
}

static bool is_code(const char *word)
{
	for (enum mm_why why = 0; why < MM_WHY_OWN_CACHE; why++)
		if (why != MM_WHY_MONITOR && !strcmp(word, mm_meanings[why].role))
			return true;
	return mm_list_has(other_codes, ",", word);
}

void mm_accept(const char *codes)
{
	char *rest = mm_keep(mm_format("%s", codes));

	accepted_codes = mm_phrase("%s,%s", accepted_codes, codes);
	for (const char *code; (code = strsep(&rest, ", "));)
		if (*code && !is_code(code))
			mm_refuse("\"%s\" is not the code of a finding; fi_memmon(1) lists them",
				  code);
}

void mm_remark(bool finding, const char *code, const char *text)
{
	enum weight weight = mm_list_has(accepted_codes, ", ", code) ? ACCEPTED : FINDING;

	if (!finding)
		weight = NOTE;
	MM_APPEND(remarks[weight].at, remarks[weight].count, ((struct remark){ code, text }));
}

int mm_result_finish(void)
{
	static const char *const labels[] = { "Note", "Accepted", "Finding" };
	static const char *const keys[] = { "notes", "accepted", "findings" };
	json_t *codes = json_array();

	mm_show(NULL, "%s", "");
	for (enum weight weight = 0; weight < WEIGHTS; weight++) {
		json_t *list = json_array();

		for (size_t i = 0; i < remarks[weight].count; i++) {
			struct remark remark = remarks[weight].at[i];
			json_t *entry = mm_json_string(remark.text);

			mm_show(NULL, "%s: %s [%s]", labels[weight], remark.text, remark.code);
			if (weight == FINDING)
				json_array_append_new(codes, json_string(remark.code));
			else
				entry = json_pack("{s:s,s:o}", "code", remark.code, "text", entry);
			json_array_append_new(list, entry);
		}
		mm_put(keys[weight], list);
	}
	mm_put("finding_codes", codes);
	if (!remarks[FINDING].count)
		mm_show(NULL, "%s",
			remarks[ACCEPTED].count ? "No other findings."
			: remarks[NOTE].count	? "No findings, within the limits noted above."
						: "No findings.");
	if (result)
		mm_json_print(stdout, result);
	return mm_exit_status(remarks[FINDING].count);
}
