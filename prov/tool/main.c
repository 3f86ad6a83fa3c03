// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

static const char help[] =
	"Usage: fi_memmon COMMAND [OPTION...]\n"
	"Shows what libfabric's registration cache does under memmon, and whether it is safe.\n\n"
	"  check             test this node, and each way of releasing memory\n"
	"  run -- COMMAND    run a job with the plugin enabled, and summarise it\n"
	"  stat [PID]        show the counts of running processes\n"
	"  report FILE...    merge the reports that FI_MEMMON_REPORT wrote\n\n"
	"  -h, --help        show this text, or after a command, its options\n"
	"  -v, --version     show the version\n\n"
	"Exit status: 0 if nothing was found wrong, 1 for a finding, 2 for bad usage.\n";

static int check(int argc, char **argv)
{
	argv[0] = (char *)mm_private_file(MM_CHECKER);
	execv(argv[0], argv);
	mm_refuse("cannot run %s: %s", argv[0], strerror(errno));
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
	static const struct option options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ NULL },
	};

	if (mm_option(argc, argv, "+:hv", options, help) == 'v') {
		puts("fi_memmon " MM_VERSION);
		return mm_exit_status(false);
	}
	if (optind >= argc)
		mm_refuse("name a command: check, run, stat or report; see --help");
	argc -= optind;
	argv += optind;
	/* Zero makes glibc forget the "+" above too. */
	optind = 0;
	for (size_t i = 0; i < MM_COUNT(commands); i++)
		if (!strcmp(argv[0], commands[i].name))
			return commands[i].main(argc, argv);
	mm_refuse("\"%s\" is not a command; use check, run, stat or report", argv[0]);
}
