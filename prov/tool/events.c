// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "tool.h"

#define SET_TEXT(line, key, array) \
	json_object_set_new(line, key, mm_json_text(array, sizeof(array)))

static void set_number(json_t *line, const char *key, uint64_t value)
{
	json_object_set_new(line, key,
			    json_integer(value > INT64_MAX ? INT64_MAX : (int64_t)value));
}

/* An address is a string, since many readers of JSON round large numbers. */
static void set_address(json_t *line, const char *key, uint64_t value)
{
	if (value)
		json_object_set_new(line, key, json_sprintf("%#" PRIx64, value));
}

static json_t *begin(const struct mm_event *event)
{
	json_t *line = mm_need(json_object());

	set_number(line, "time", event->time);
	set_number(line, "pid", (uint32_t)event->pid);
	set_number(line, "tid", (uint32_t)event->tid);
	SET_TEXT(line, "event", event->call);
	return line;
}

static void add_range(json_t *line, const struct mm_event *event)
{
	set_address(line, "address", event->address);
	set_number(line, "length", event->length);
}

static void add_call(json_t *line, const struct mm_event *event)
{
	static const char *const objects[MM_EVENT_KINDS] = {
		[MM_EVENT_DEVICE] = "device", [MM_EVENT_PD] = "pd", [MM_EVENT_CQ] = "cq",
		[MM_EVENT_QP] = "qp",	      [MM_EVENT_MR] = "mr",
	};

	set_address(line, objects[event->kind], event->object);
	set_address(line, "device", event->device);
	set_address(line, "pd", event->pd);
	if (event->name[0])
		SET_TEXT(line, "name", event->name);
	if (event->kind == MM_EVENT_QP && event->object)
		set_number(line, "qp_num", event->qp_num);
	if (event->kind == MM_EVENT_MR)
		add_range(line, event);
	if (event->kind == MM_EVENT_MR && event->object) {
		set_number(line, "lkey", event->lkey);
		set_number(line, "rkey", event->rkey);
	}
	if (event->error)
		set_number(line, "errno", (uint32_t)event->error);
	SET_TEXT(line, "library", event->library);
	set_address(line, "offset", event->offset);
}

json_t *mm_event_line(const struct mm_event *event)
{
	json_t *line = begin(event);

	if (event->kind == MM_EVENT_PROCESS) {
		SET_TEXT(line, "program", event->name);
	} else if (event->kind == MM_EVENT_RELEASE) {
		add_range(line, event);
		SET_TEXT(line, "source", event->name);
	} else {
		add_call(line, event);
	}
	return line;
}

json_t *mm_stale_line(const struct mm_event *made, const struct mm_event *release)
{
	json_t *line = begin(release);

	json_object_set_new(line, "event", json_string("stale"));
	add_call(line, made);
	SET_TEXT(line, "source", release->name);
	return line;
}
