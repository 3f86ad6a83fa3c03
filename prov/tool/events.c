// SPDX-License-Identifier: BSD-2-Clause
#include "tool.h"

#define SET_TEXT(line, key, array) \
	json_object_set_new(line, key, mm_json_text(array, sizeof(array)))

/* The keys for an event's `object` and `name`. That of a stale registration names the source. */
static const struct {
	const char *object, *name;
} keys[MM_EVENT_KINDS] = {
	[MM_EVENT_PROCESS] = { NULL, "program" },
	[MM_EVENT_RELEASE] = { NULL, "source" },
	[MM_EVENT_DEVICE] = { "device", "name" },
	[MM_EVENT_PD] = { "pd" },
	[MM_EVENT_CQ] = { "cq" },
	[MM_EVENT_QP] = { "qp" },
	[MM_EVENT_MR] = { "mr", "source" },
};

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

json_t *mm_event_line(const struct mm_event *event)
{
	json_t *line = mm_need(json_object());

	set_number(line, "time", event->time);
	set_number(line, "pid", (uint32_t)event->pid);
	set_number(line, "tid", (uint32_t)event->tid);
	SET_TEXT(line, "event", event->call);
	set_address(line, keys[event->kind].object, event->object);
	set_address(line, "device", event->device);
	set_address(line, "pd", event->pd);
	set_address(line, "address", event->address);
	if (event->kind == MM_EVENT_MR || event->kind == MM_EVENT_RELEASE)
		set_number(line, "length", event->length);
	if (event->kind == MM_EVENT_MR && event->object) {
		set_number(line, "lkey", event->lkey);
		set_number(line, "rkey", event->rkey);
	}
	if (event->kind == MM_EVENT_QP && event->object)
		set_number(line, "qp_num", event->qp_num);
	if (event->name[0])
		SET_TEXT(line, keys[event->kind].name, event->name);
	if (event->error)
		set_number(line, "errno", (uint32_t)event->error);
	if (keys[event->kind].object)
		SET_TEXT(line, "library", event->library);
	set_address(line, "offset", event->offset);
	return line;
}
