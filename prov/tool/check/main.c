// SPDX-License-Identifier: BSD-2-Clause
/* "fi_memmon check" is a program of its own, so that the other commands never load libfabric. */
#include <stdlib.h>
#include <string.h>

#include "fabric.h"
#include "survey.h"
#include "tool/places.h"
#include "trials.h"

static const char help[] =
	"Usage: fi_memmon check [OPTION...] [RELEASE...]\n"
	"Shows what this node offers and whether memmon is in charge, then tries each way of\n"
	"releasing memory, or those named by shell patterns.\n\n"
	"  -s, --stock  try libfabric's own monitors too; this needs an RDMA device\n"
	"  -j, --json   print JSON\n"
	"  -h, --help   show this text\n";

static int print_default_path(void)
{
	char *path = mm_fabric_default_path();

	fputs(path ?: "", stdout);
	free(path);
	return mm_exit_status(false);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "stock", no_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	enum mm_trial_mode mode = MM_BY_RDMA;
	json_t *result, *findings;
	bool json = false, finding;

	if (argc == 2 && !strcmp(argv[1], MM_ASK_DEFAULT))
		return print_default_path();
	for (int letter; (letter = mm_option(argc, argv, ":sjh", options, help)) != -1;) {
		if (letter == 's')
			mode = MM_BY_RDMA_WITH_STOCK;
		else
			json = true;
	}
	mm_trials_check_patterns(argv + optind);
	result = mm_survey();
	findings = json_object_get(result, "findings");
	if (!json_is_true(json_object_get(result, "rdma"))) {
		if (mode == MM_BY_RDMA_WITH_STOCK)
			mm_complain("libfabric's own monitors cannot be tried without a device");
		mode = MM_SOURCES_ALONE;
	}
	json_object_set_new(result, "trials", mm_trials(mode, argv + optind, findings));
	if (json)
		mm_json_print(stdout, result);
	else
		mm_survey_print(result);
	finding = json_array_size(findings);
	json_decref(result);
	return mm_exit_status(finding);
}
