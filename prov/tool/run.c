// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "board.h"
#include "child.h"
#include "places.h"
#include "summary.h"
#include "tracer.h"

#define MAX_ROWS 16

static const char help[] =
	"Usage: fi_memmon run [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"Runs a command with the plugin enabled, then summarises its processes on this node.\n"
	"The exit status is the command's.\n\n"
	"  -o, --output FILE  write the summary there, not to standard error\n"
	"  -t, --trace FILE   write the calls of libibverbs and the releases of memory there\n"
	"  -j, --json         write the summary as JSON\n"
	"  -h, --help         show this text\n";

/* Closes `fd`. */
static char *read_all(int fd)
{
	FILE *in = mm_need(fdopen(fd, "r"));
	char *text = NULL;
	size_t size = 0;

	if (getdelim(&text, &size, '\0', in) < 0) {
		free(text);
		text = mm_format("%s", "");
	}
	fclose(in);
	return text;
}

/* The checker asks libfabric for us: some of its libraries take over signals as they load. */
static char *ask_default(void)
{
	char *checker = mm_private_file(MM_CHECKER), question[] = MM_ASK_DEFAULT, *answer = NULL;
	posix_spawn_file_actions_t actions;
	int ends[2], ret;
	pid_t pid;

	if (!pipe2(ends, O_CLOEXEC)) {
		posix_spawn_file_actions_init(&actions);
		posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
		ret = posix_spawn(&pid, checker, &actions, NULL,
				  (char *[]){ checker, question, NULL }, environ);
		posix_spawn_file_actions_destroy(&actions);
		close(ends[1]);
		answer = read_all(ends[0]);
		if (!ret)
			waitpid(pid, NULL, 0);
	}
	free(checker);
	return answer;
}

static void print(FILE *out, const json_t *summary)
{
	mm_line(out, "memmon's summary of this node");
	if (json_array_size(json_object_get(summary, "processes")))
		mm_summary_print(out, summary, MAX_ROWS);
	else
		mm_line(out, "memmon was not used: no process loaded the plugin. Either none "
			     "started libfabric here, or FI_PROVIDER_PATH did not reach it.");
	if (json_object_get(summary, "trace"))
		mm_tracer_print(out, json_object_get(summary, "trace"));
}

static void summarise(int board, json_t *trace, FILE *out, bool json)
{
	size_t other_versions = 0;
	json_t *summary = mm_summary(mm_board_read(board, 0, &other_versions));

	if (other_versions)
		mm_complain("processes left out for using another version of memmon: %zu",
			    other_versions);
	if (trace)
		json_object_set_new(summary, "trace", trace);
	if (json)
		mm_json_print(out, summary);
	else
		print(out, summary);
	json_decref(summary);
}

int mm_run_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "trace", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	const char *output = NULL, *trace = NULL;
	bool json = false;
	int board, status;
	FILE *out;

	for (int letter; (letter = mm_option(argc, argv, "+:o:t:jh", options, help)) != -1;) {
		if (letter == 'o')
			output = optarg;
		else if (letter == 't')
			trace = optarg;
		else
			json = true;
	}
	if (optind == argc)
		mm_refuse("run needs a command, as in: fi_memmon run -- mpirun ./program");
	mm_enable_plugin(ask_default);
	out = output ? mm_create(output) : stderr;
	board = mm_board_create();
	if (trace)
		mm_tracer_start(trace);

	status = mm_child_run(argv + optind, trace ? mm_tracer_drain : NULL);
	if (status < 0) {
		mm_complain("cannot run %s: %s", argv[optind], strerror(-status));
		return status == -ENOENT ? 127 : 126;
	}
	summarise(board, trace ? mm_tracer_finish() : NULL, out, json);
	if (output) {
		mm_flush(out, output);
		fclose(out);
	}
	return mm_child_mimic(status);
}
