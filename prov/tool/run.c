// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

static const char help[] =
	"Usage: fi_memmon run [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"Runs a command with the plugin enabled, also on the other nodes of mpirun, mpiexec and\n"
	"srun, then summarises its processes. The exit status is the command's.\n\n"
	"  -s, --shared FOLDER  summarise every node, through a folder that all of them can write\n"
	"  -r, --require        exit with 1 unless every rank was seen, and none was unprotected\n"
	"  -l, --local          leave the launchers' options and variables as they are\n"
	"  -o, --output FILE    write the summary there, not to standard error\n"
	"  -t, --trace FILE     write the calls of libibverbs and the releases of memory there\n"
	"  -v, --verbose        show the processes, sources and owners even if nothing is wrong\n"
	"  -j, --json           write the summary as JSON\n"
	"  -h, --help           show this text\n";

struct request {
	struct mm_wishes summary;
	bool local;
};

static struct request parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "shared", required_argument, NULL, 's' },
		{ "require", no_argument, NULL, 'r' },
		{ "local", no_argument, NULL, 'l' },
		{ "output", required_argument, NULL, 'o' },
		{ "trace", required_argument, NULL, 't' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	struct request request = { 0 };

	for (int letter; (letter = mm_option(argc, argv, "+:s:rlo:t:vjh", options, help)) != -1;) {
		request.summary.shared = letter == 's' ? optarg : request.summary.shared;
		request.summary.output = letter == 'o' ? optarg : request.summary.output;
		request.summary.trace = letter == 't' ? optarg : request.summary.trace;
		request.summary.require |= letter == 'r';
		request.local |= letter == 'l';
		request.summary.verbose |= letter == 'v';
		request.summary.json |= letter == 'j';
	}
	if (optind == argc)
		mm_refuse("run needs a command, as in: fi_memmon run -- mpirun ./program");
	return request;
}

int mm_run_main(int argc, char **argv)
{
	const struct request request = parse(argc, argv);
	bool passed;
	int status;

	mm_enable_plugin();
	mm_collect_start(&request.summary);
	if (!request.local)
		mm_launchers_prepare((const char **)argv + optind);
	status = mm_child_run(argv + optind, request.summary.trace ? mm_tracer_drain : NULL);
	passed = mm_collect_finish(status);
	if (status < 0) {
		mm_complain("cannot run %s: %s", argv[optind], strerror(-status));
		return status == -ENOENT ? 127 : 126;
	}
	return passed ? mm_child_mimic(status) : MM_EXIT_FINDING;
}
