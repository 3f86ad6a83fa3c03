// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "survey.h"
#include "tool/traits.h"

#define LABEL "%-15s"
#define CELL_WIDTH 19

static bool is_set(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static void print_devices(const json_t *devices)
{
	json_t *device, *port;
	size_t i, j;

	if (!json_array_size(devices))
		mm_line(stdout, LABEL "%s", "devices",
			json_is_array(devices) ? "none" : "unknown: built without libibverbs");
	json_array_foreach(devices, i, device) {
		const char *name = mm_get_text(device, "name", "");
		const char *error = mm_get_text(device, "error", NULL);

		if (error)
			mm_line(stdout, LABEL "%s cannot be opened: %s", "device", name, error);
		json_array_foreach(json_object_get(device, "ports"), j, port)
			mm_line(stdout, LABEL "%s port %lld: %s, %s", "device", name,
				mm_get_number(port, "port"), mm_get_text(port, "state", ""),
				mm_get_text(port, "link", ""));
	}
}

static void print_sources(const json_t *result)
{
	const char *name, *label = "sources";
	json_t *value;

	json_object_foreach(json_object_get(result, "sources"), name, value) {
		const char *advice = mm_get_text(value, "advice", NULL);
		char *words = mm_describe_source(value);

		mm_line(stdout, LABEL "%-13s%s", label, name, words);
		if (advice)
			mm_line(stdout, LABEL "%-13s  to enable: %s", "", "", advice);
		label = "";
		free(words);
	}
}

/* What is wrong stands out in capitals. */
static void print_cell(const char *outcome, bool last)
{
	bool good = !strcmp(outcome, "seen") || !strncmp(outcome, "un", 2);
	int width = 0;

	for (; outcome[width]; width++)
		putchar(good ? outcome[width] : toupper(outcome[width]));
	printf("%*s", last ? 0 : CELL_WIDTH - width, last ? "\n" : "");
}

static void print_trials(json_t *trials)
{
	json_t *row = json_object_iter_value(json_object_iter(trials)), *outcome;
	size_t left = json_object_size(row);
	const char *way, *monitor;

	printf("%-25s", "RELEASE");
	json_object_foreach(row, monitor, outcome)
		printf("%-*s", --left ? CELL_WIDTH : 0, monitor);
	putchar('\n');
	json_object_foreach(trials, way, row) {
		left = json_object_size(row);
		printf("%-25s", way);
		json_object_foreach(row, monitor, outcome)
			print_cell(json_string_value(outcome), !--left);
	}
}

void mm_survey_print(const json_t *result)
{
	const json_t *limit = json_object_get(result, "locked_memory");
	const json_t *findings = json_object_get(result, "findings");
	const char *folder = mm_get_text(result, "plugin_folder", "");

	mm_line(stdout, LABEL "%s", "memmon", mm_get_text(result, "memmon", ""));
	mm_line(stdout, LABEL "%s", "libfabric", mm_get_text(result, "libfabric", ""));
	print_devices(json_object_get(result, "devices"));
	if (json_is_integer(limit))
		mm_line(stdout, LABEL "%lld KiB", "locked memory",
			json_integer_value(limit) / 1024);
	else
		mm_line(stdout, LABEL "unlimited", "locked memory");
	if (is_set(result, "loaded_by_default"))
		mm_line(stdout, LABEL "loaded by programs in this environment", "plugin");
	else
		mm_line(stdout,
			LABEL "loaded only by fi_memmon run, or with %s in FI_PROVIDER_PATH",
			"plugin", folder);
	mm_line(stdout, LABEL "%s", "in charge", is_set(result, "in_charge") ? "yes" : "NO");
	print_sources(result);
	puts(is_set(result, "rdma")
		     ? "\nEach release was verified by RDMA read."
		     : "\nNo RDMA device can be used, so only memmon's sources were tested.\n"
		       "What one source misses alone is no finding.");
	print_trials(json_object_get(result, "trials"));
	puts(json_array_size(findings) ? "" : "\nNo findings.");
	for (size_t i = 0; i < json_array_size(findings); i++)
		mm_line(stdout, "Finding: %s", json_string_value(json_array_get(findings, i)));
}
