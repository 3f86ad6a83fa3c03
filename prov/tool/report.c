// SPDX-License-Identifier: BSD-2-Clause
#include "tool.h"

static const char help[] =
	"Usage: fi_memmon report [OPTION...] FILE...\n"
	"Merges the reports that FI_MEMMON_REPORT wrote, and names the ranks that are missing or\n"
	"differ. A file may hold many reports, among other text; - is standard input.\n\n"
	"  -v, --verbose  show the processes, sources and owners even if nothing is wrong\n"
	"  -j, --json     print JSON\n"
	"  -h, --help     show this text\n";

int mm_report_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "verbose", no_argument, NULL, 'v' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	bool json = false, verbose = false, finding;
	struct mm_summary *summary;

	for (int letter; (letter = mm_option(argc, argv, ":vjh", options, help)) != -1;)
		*(letter == 'v' ? &verbose : &json) = true;
	if (optind == argc)
		mm_refuse("report needs the files that FI_MEMMON_REPORT named");
	summary = mm_summary_create(json);
	while (optind < argc)
		summary->unreadable += !mm_read_reports(argv[optind++], mm_summary_add, summary);
	if (!summary->count) {
		mm_summary_destroy(summary);
		return MM_EXIT_USAGE;
	}
	mm_summary_finish(summary);
	mm_summary_count_ranks(summary);
	if (json)
		mm_summary_print_json(stdout, summary, json_object());
	else
		mm_summary_print(stdout, summary, verbose ? MM_PRINT_DETAILS : 0);
	finding = mm_summary_has_finding(summary);
	mm_summary_destroy(summary);
	return mm_exit_status(finding);
}
