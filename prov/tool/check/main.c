// SPDX-License-Identifier: BSD-2-Clause
/* "fi_memmon check" is a program of its own, so that the other commands never load libfabric. */
#include <stdlib.h>
#include <string.h>

#include "check.h"

static const char help[] =
	"Usage: fi_memmon check [OPTION...] [RELEASE...]\n"
	"Shows what this node offers and whether memmon is in charge, then tries each way of\n"
	"releasing memory, or those named by shell patterns.\n\n"
	"  -p, --program FILE  also tell which libfabric a program uses, whether memmon is in\n"
	"                      charge there, and which of its libraries bypass libc\n"
	"  -r, --require LIST  make it a finding if one of these is lacking: device, default\n"
	"                      (jobs load the plugin by themselves), memhooks, userfaultfd\n"
	"  -a, --accept LIST   do not count the findings that have these codes\n"
	"  -q, --quick         try only two releases, for a prolog\n"
	"  -s, --stock         try libfabric's own monitors too; this needs an RDMA device\n"
	"  -j, --json          print JSON\n"
	"  -h, --help          show this text\n";

struct request {
	const char *program;
	unsigned int needs;
	bool stock, quick;
};

static unsigned int parse_needs(const char *list)
{
	/* In the order of the MM_NEED_* bits. */
	static const char *const names[] = { "device", "default", "memhooks", "userfaultfd" };
	char *rest = mm_keep(mm_format("%s", list));
	unsigned int needs = 0;

	for (const char *word; (word = strsep(&rest, ", "));) {
		size_t i = 0;

		while (i < MM_COUNT(names) && strcmp(word, names[i]) != 0)
			i++;
		if (i < MM_COUNT(names))
			needs |= 1U << i;
		else if (*word || !*list)
			mm_refuse("\"%s\" cannot be required; use device, default, memhooks or "
				  "userfaultfd",
				  word);
	}
	return needs;
}

static struct request parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "program", required_argument, NULL, 'p' },
		{ "require", required_argument, NULL, 'r' },
		{ "accept", required_argument, NULL, 'a' },
		{ "quick", no_argument, NULL, 'q' },
		{ "stock", no_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	struct request request = { 0 };

	for (int letter; (letter = mm_option(argc, argv, ":p:r:a:qsjh", options, help)) != -1;) {
		if (letter == 'p' && request.program)
			mm_refuse("check takes one program at a time");
		else if (letter == 'p')
			request.program = optarg;
		else if (letter == 'r')
			request.needs |= parse_needs(optarg);
		else if (letter == 'a')
			mm_accept(optarg);
		else if (letter == 'j')
			mm_result_as_json();
		else
			*(letter == 's' ? &request.stock : &request.quick) = true;
	}
	if (request.quick && (request.stock || argv[optind]))
		mm_refuse("--quick chooses the trials itself; leave out --stock and the releases");
	mm_trials_check_patterns(argv + optind);
	return request;
}

static void show_program(json_t *program, bool hooks)
{
	const json_t *bypassers = json_object_get(program, "bypassers");
	json_t *entry;
	size_t i;

	mm_show("program", "%s", mm_get_text(program, "path", ""));
	json_array_foreach(json_object_get(program, "libfabric"), i, entry) {
		mm_show("  libfabric", "%s in %s",
			mm_get_flag(entry, "embedded") ? "a copy embedded"
						       : mm_get_text(entry, "version", "unknown"),
			mm_get_text(entry, "path", ""));
		mm_show("  in charge", "%s",
			mm_get_flag(entry, "in_charge")		    ? "yes"
			: mm_get_flag(entry, "in_charge_under_run") ? "NO, only under fi_memmon run"
								    : "NO");
	}
	mm_show("  process", "%s",
		json_array_size(bypassers) ? "bypassing"
		: hooks ? "plain, unless a library that it loads later bypasses libc"
			: "unknown, since the hooks do not run");
	json_array_foreach(bypassers, i, entry)
		mm_show("", "%s %s", mm_get_text(entry, "path", ""),
			mm_get_text(entry, "bypass", ""));
	mm_put("program", program);
}

int main(int argc, char **argv)
{
	const struct request request = parse(argc, argv);
	enum mm_trial_mode mode = request.stock ? MM_BY_RDMA_WITH_STOCK : MM_BY_RDMA;
	struct mm_node_state node;
	json_t *program;

	if (!mm_records_fit())
		return MM_EXIT_USAGE;
	/* The trials are no part of a job that this command may run in. */
	unsetenv("FI_MEMMON_REPORT");
	unsetenv(MM_RECORDS_VARIABLE);
	unsetenv(MM_SHARED_VARIABLE);
	program = request.program ? mm_check_program(request.program) : NULL;
	node = mm_check_node(request.needs);
	if (program)
		show_program(program, node.hooks);
	if (!node.connected && request.stock)
		mm_complain("libfabric's own monitors cannot be tried without a device");
	mm_trials(node.connected ? mode : MM_SOURCES_ALONE, request.quick, argv + optind);
	return mm_result_finish();
}
