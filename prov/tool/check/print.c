// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

#define LABEL "%-15s"
#define CELL_WIDTH 19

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

/* A bad outcome is printed in capitals. */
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
	const char *release, *monitor;

	printf("%-25s", "RELEASE");
	json_object_foreach(row, monitor, outcome)
		printf("%-*s", --left ? CELL_WIDTH : 0, monitor);
	putchar('\n');
	json_object_foreach(trials, release, row) {
		left = json_object_size(row);
		printf("%-25s", release);
		json_object_foreach(row, monitor, outcome)
			print_cell(json_string_value(outcome), !--left);
	}
}

static const char *describe_charge(const json_t *copy)
{
	if (mm_get_flag(copy, "in_charge"))
		return "yes";
	return mm_get_flag(copy, "in_charge_under_run") ? "NO, only under fi_memmon run" : "NO";
}

static void print_program(const json_t *result)
{
	const json_t *program = json_object_get(result, "program");
	const json_t *hooks = json_object_get(json_object_get(result, "sources"), "memhooks");
	const json_t *bypassers = json_object_get(program, "bypassers");
	json_t *entry;
	size_t i;

	putchar('\n');
	mm_line(stdout, LABEL "%s", "program", mm_get_text(program, "path", ""));
	if (!json_array_size(json_object_get(program, "libfabric")))
		mm_line(stdout, LABEL "none is linked", "  libfabric");
	json_array_foreach(json_object_get(program, "libfabric"), i, entry) {
		mm_line(stdout, LABEL "%s in %s", "  libfabric",
			mm_get_flag(entry, "embedded") ? "a copy embedded"
						       : mm_get_text(entry, "version", "unknown"),
			mm_get_text(entry, "path", ""));
		mm_line(stdout, LABEL "%s", "  in charge", describe_charge(entry));
	}
	mm_line(stdout, LABEL "%s", "  process",
		json_array_size(bypassers) ? "bypassing"
		: !mm_get_flag(hooks, "running")
			? "unknown, since the hooks do not run"
			: "plain, unless a library that it loads later bypasses libc");
	json_array_foreach(bypassers, i, entry)
		mm_line(stdout, LABEL "%s %s", "", mm_get_text(entry, "path", ""),
			mm_get_text(entry, "bypass", ""));
}

static void print_loading(const json_t *result)
{
	bool by_default = mm_get_flag(result, "loaded_by_default");

	if (by_default)
		mm_line(stdout, LABEL "%s is loaded by jobs in this environment", "plugin",
			mm_get_text(result, "default_plugin", ""));
	else
		mm_line(stdout,
			LABEL "loaded only by fi_memmon run, or with %s in FI_PROVIDER_PATH",
			"plugin", mm_get_text(result, "plugin_folder", ""));
	mm_line(stdout, LABEL "%s", "in charge",
		!mm_get_flag(result, "in_charge") ? "NO"
		: by_default			  ? "yes"
						  : "only under fi_memmon run");
}

static void print_list(const char *label, const json_t *list)
{
	json_t *entry;
	size_t i;

	json_array_foreach(list, i, entry)
		mm_line(stdout, "%s: %s [%s]", label, mm_get_text(entry, "text", ""),
			mm_get_text(entry, "code", ""));
}

static void print_findings(const json_t *result)
{
	const json_t *findings = json_object_get(result, "findings");
	const json_t *accepted = json_object_get(result, "accepted");
	const json_t *notes = json_object_get(result, "notes");

	putchar('\n');
	print_list("Note", notes);
	print_list("Accepted", accepted);
	for (size_t i = 0; i < json_array_size(findings); i++)
		mm_line(stdout, "Finding: %s [%s]", json_string_value(json_array_get(findings, i)),
			json_string_value(
				json_array_get(json_object_get(result, "finding_codes"), i)));
	if (json_array_size(findings))
		return;
	puts(json_array_size(accepted) ? "No other findings."
	     : json_array_size(notes)  ? "No findings, within the limits noted above."
				       : "No findings.");
}

void mm_check_print(const json_t *result)
{
	const json_t *limit = json_object_get(result, "locked_memory");
	char *process = mm_describe_process(result);

	mm_line(stdout, LABEL "%s", "memmon", mm_get_text(result, "memmon", ""));
	mm_line(stdout, LABEL "%s in %s", "libfabric", mm_get_text(result, "libfabric", ""),
		mm_get_text(result, "libfabric_path", ""));
	mm_line(stdout, LABEL "%s, by default", "providers in",
		mm_get_text(result, "provider_folder", "an unknown folder"));
	print_devices(json_object_get(result, "devices"));
	if (json_is_integer(limit))
		mm_line(stdout, LABEL "%lld KiB", "locked memory",
			json_integer_value(limit) / 1024);
	else
		mm_line(stdout, LABEL "unlimited", "locked memory");
	print_loading(result);
	print_sources(result);
	mm_line(stdout, LABEL "%s, in the first column but for its inline rows", "process",
		process);
	free(process);
	if (json_object_get(result, "program"))
		print_program(result);
	puts(mm_get_flag(result, "rdma")
		     ? "\nA release that is seen was verified by RDMA read."
		     : "\nNo RDMA device can be used, so only memmon's sources were tested.\n"
		       "What one source misses alone is no finding.");
	print_trials(json_object_get(result, "trials"));
	print_findings(result);
}
