// SPDX-License-Identifier: BSD-2-Clause
#include "tool.h"

static const char usage[] =
	"COMMAND [OPTION...]\n"
	"Shows what libfabric's registration cache does under memmon, and whether it is safe.\n\n"
	"  check                   test this node, and each way of releasing memory\n"
	"  run -- COMMAND          run a job with the plugin enabled, and summarise it\n"
	"  stat [PID]              show the counts of running processes\n"
	"  report FILE...          merge the reports that FI_MEMMON_REPORT wrote\n\n"
	"Each command has a --help of its own.\n"
	"Exit status: 0 if nothing was found wrong, 1 for a finding, 2 for bad usage.\n";

static int check(int argc, char **argv)
{
	argv[0] = (char *)mm_private_file(MM_CHECKER);
	execv(argv[0], argv);
	mm_refuse("cannot run %s: %m", argv[0]);
}

static const struct {
	const char *name;
	int (*main)(int argc, char **argv);
} commands[] = {
	{ "check", check },
	{ "run", mm_run_main },
	{ "stat", mm_stat_main },
	{ "report", mm_report_main },
};

int main(int argc, char **argv)
{
	bool version = false;
	const struct mm_option options[] = { { 'v', "version", "show the version", &version },
					     { 0 } };
	char **words = mm_parse(argc, argv, usage, options, true);

	if (version) {
		puts("fi_memmon " MM_VERSION);
		return mm_exit_status(false);
	}
	if (!*words)
		mm_refuse("name a command: check, run, stat or report; see --help");
	for (size_t i = 0; i < MM_COUNT(commands); i++)
		if (!strcmp(*words, commands[i].name))
			return commands[i].main((int)(argv + argc - words), words);
	mm_refuse("\"%s\" is not a command; use check, run, stat or report", *words);
}
