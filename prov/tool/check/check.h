/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of "fi_memmon check" share, by file. Tests use trial.h. */
#pragma once

#include <rdma/fabric.h>

#include "tool/summary.h"
#include "trial.h"

/* findings.c: the result, and what is wrong, by the codes that fi_memmon(1) lists. */

/* From now on the result is gathered as JSON, and mm_show() prints nothing. */
void mm_result_as_json(void);

/* A line for people. Without a label, it starts in the first column. */
void mm_show_text(const char *label, const char *text);
#define mm_show(label, ...) mm_show_text(label, mm_phrase(__VA_ARGS__))

/* A member for programs. It takes over `value`, which may be NULL for null. */
void mm_put(const char *key, json_t *value);

/* Takes a comma list of codes whose findings do not count. Exits if one is not a code. */
void mm_accept(const char *codes);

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
	const void *subject, *setting;
	pid_t pid;
	enum mm_outcome outcome;
	char text[1024]; /* why it failed */
	struct mm_record record;
};

/* Returns zeroed jobs, which are never freed. */
struct mm_job *mm_jobs_create(size_t count);
void mm_jobs_run(struct mm_job *jobs, size_t count);

/* In the child: notes what went wrong, and returns MM_FAILED. */
enum mm_outcome mm_job_fail(struct mm_job *job, const char *step, const char *why);

/* loading.c: whether a libfabric loads the plugin, as seen in a fresh process. */

struct mm_loading {
	json_t *probe; /* from mm_probe() */
	bool loaded;
	enum mm_why role;
	char why[sizeof(((struct mm_notes *)NULL)->words)];
};

/* Tries our environment, or with `enabled`, the one that "fi_memmon run" makes of it. */
struct mm_loading mm_try_loading(const char *libfabric, bool enabled);

/* Returns the code of the reason why memmon is not in charge, and sets `why`; or returns NULL. */
const char *mm_loading_fault(const struct mm_loading *loading, const char **why);

/* Whether libfabric would find a libmemmon-fi.so, given its default folder and our environment. */
bool mm_plugin_is_on_path(const char *default_folder);

/* node.c */

/* Starts libfabric, so that the plugin reads the settings as in a job, libfabric.conf included. */
void mm_read_settings(void);

enum {
	MM_NEED_DEVICE = 1,
	MM_NEED_DEFAULT = 2,
	MM_NEED_MEMHOOKS = 4,
	MM_NEED_USERFAULTFD = 8,
};

struct mm_node_state {
	bool connected, hooks;
};

/* Describes the node, and enables the plugin for our children. */
struct mm_node_state mm_check_node(unsigned int needs);

/* program.c: returns the "program" member. It must run before mm_check_node(). */
json_t *mm_check_program(const char *name);

/* devices.c: describes the RDMA devices and their ports, and returns whether there are any. */
bool mm_check_devices(void);

/* trials.c: tries each release under each monitor. */

enum mm_trial_mode {
	MM_SOURCES_ALONE, /* asks libmemmon whether it noticed */
	MM_BY_RDMA, /* reads the buffer through the device */
	MM_BY_RDMA_WITH_STOCK,
};

/* Opens the first verbs domain, and connects it to itself. */
int mm_connect_first_domain(struct mm_loopback *loopback);

/* Exits unless each pattern matches a release. */
void mm_trials_check_patterns(char *const *patterns);

/*
 * Tries the releases that match a pattern, or all if there is none, and shows the outcomes. With
 * `quick`, it tries one release for each of the two main sources.
 */
void mm_trials(enum mm_trial_mode mode, bool quick, char *const *patterns);
