/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of "fi_memmon check" share, by file. Tests use trial.h. */
#pragma once

#include <rdma/fabric.h>

#include "tool/tool.h"
#include "trial.h"

/* main.c: the options. */
extern struct mm_request {
	const char *program, *required, *accepted;
	bool stock, quick, json;
} mm_request;

/* findings.c: the result, and what is wrong, by the codes that fi_memmon(1) lists. */

/* A line for people. Without a label, it starts in the first column. */
void mm_show_text(const char *label, const char *text);
#define mm_show(label, ...) mm_show_text(label, mm_phrase(__VA_ARGS__))

/* A member for programs. It takes over `value`, which may be NULL for null. */
void mm_put(const char *key, json_t *value);

/* A note is something to know, or that was not tested. It does not change the exit status. */
void mm_remark(bool finding, const char *code, const char *text);
#define mm_finding(code, ...) mm_remark(true, code, mm_phrase(__VA_ARGS__))
#define mm_note(code, ...) mm_remark(false, code, mm_phrase(__VA_ARGS__))

/* Prints the rest of the result, and returns the exit status. */
int mm_result_finish(void);

/* jobs.c: runs each experiment in a process of its own, since it may crash, hang or patch libc. */

enum mm_outcome {
	MM_SEEN, /* cached, and not served after the release */
	MM_UNCACHED,
	MM_UNSUPPORTED, /* this machine cannot make that release */
	/* From here on, findings. */
	MM_STALE,
	MM_HUNG,
	MM_CRASHED,
	MM_FAILED,
};

/* The parent shares this with the child. */
struct mm_job {
	enum mm_outcome (*run)(struct mm_job *job);
	const struct mm_release *release;
	const struct mm_column *column;
	pid_t pid;
	enum mm_outcome outcome;
	char text[1024]; /* why it failed */
	struct mm_record record;
};

/* Returns zeroed jobs, which are never freed. */
struct mm_job *mm_jobs_create(size_t count);
void mm_jobs_run(struct mm_job *jobs, size_t count);

/* In the child: ends the job as MM_FAILED, or with a `why` of NULL, as MM_UNSUPPORTED. */
_Noreturn void mm_job_fail(struct mm_job *job, const char *step, const char *why);

/* loading.c: whether a libfabric loads the plugin, as seen in a fresh process. */

struct mm_loading {
	const char **answers; /* from mm_probe() */
	const char *code,
		*why; /* of the reason why memmon is not in charge; the code may be NULL */
	enum mm_why role;
	bool failed; /* libfabric or the plugin is broken */
};

/* Tries our environment, or with `enabled`, the one that "fi_memmon run" makes of it. */
struct mm_loading mm_try_loading(const char *libfabric, bool enabled);

/* node.c */

/* Starts libfabric, so that the plugin reads the settings as in a job, libfabric.conf included. */
void mm_read_settings(void);

/* Describes the node, and enables the plugin for our children. Returns whether verbs connects. */
bool mm_check_node(void);

/* program.c: judges a program by our environment, so it must run before mm_check_node(). */
void mm_check_program(const char *name);

/* devices.c: describes the RDMA devices and their ports, and returns whether there are any. */
bool mm_check_devices(void);

/* trials.c: tries each release under each monitor. */

/* Opens the first verbs domain, and connects it to itself. */
int mm_connect_first_domain(struct mm_loopback *loopback);

/* Chooses the releases that match a pattern, or all if there is none. Exits on a bad pattern. */
void mm_trials_choose(char *const *patterns);

/* Tries them and shows the outcomes: by RDMA read, or else by asking libmemmon what it noticed. */
void mm_trials(bool by_rdma);
