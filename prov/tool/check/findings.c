// SPDX-License-Identifier: BSD-2-Clause
#include "check.h"

enum weight { NOTE, ACCEPTED, FINDING, WEIGHTS };

struct remark {
	const char *code, *text;
};

static MM_LIST(struct remark) remarks[WEIGHTS];
static json_t *result;

void mm_show_text(const char *label, const char *text)
{
	if (!mm_request.json)
		mm_line(stdout, "%-*s%s", label ? 15 : 0, label ?: "", text);
}

void mm_put(const char *key, json_t *value)
{
	result = result ?: mm_need(json_object());
	json_object_set_new(result, key, value ?: json_null());
}

void mm_remark(bool finding, const char *code, const char *text)
{
	enum weight weight =
		mm_list_has(mm_request.accepted ?: "", ", ", code) ? ACCEPTED : FINDING;

	MM_APPEND(remarks[finding ? weight : NOTE], (struct remark){ code, text });
}

int mm_result_finish(void)
{
	static const char *const labels[] = { "Note", "Accepted", "Finding" };
	static const char *const keys[] = { "notes", "accepted", "findings" };
	json_t *codes = json_array();

	mm_show_text(NULL, "");
	for (enum weight weight = 0; weight < WEIGHTS; weight++) {
		json_t *list = json_array();

		MM_FOR_EACH(remark, remarks[weight]) {
			json_t *entry = mm_json_string(remark->text);

			mm_show(NULL, "%s: %s [%s]", labels[weight], remark->text, remark->code);
			if (weight == FINDING)
				json_array_append_new(codes, json_string(remark->code));
			else
				entry = json_pack("{s:s,s:o}", "code", remark->code, "text", entry);
			json_array_append_new(list, entry);
		}
		mm_put(keys[weight], list);
	}
	mm_put("finding_codes", codes);
	if (!remarks[FINDING].count)
		mm_show_text(NULL, remarks[ACCEPTED].count ? "No other findings."
				   : remarks[NOTE].count
					   ? "No findings, within the limits noted above."
					   : "No findings.");
	if (mm_request.json)
		puts(mm_keep(mm_need(json_dumps(result, JSON_COMPACT))));
	return mm_exit_status(remarks[FINDING].count);
}
