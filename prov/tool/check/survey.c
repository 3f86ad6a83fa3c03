// SPDX-License-Identifier: BSD-2-Clause
#include "survey.h"

#include <memmon.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "devices.h"
#include "fabric.h"
#include "jobs.h"
#include "tool/board.h"
#include "tool/places.h"

#define CHECK_FORMAT 1
/* Below this, the buffers that a provider registers for itself may not fit. */
#define LITTLE_LOCKED_MEMORY (64UL << 20)

/* By a part of the source's note; the first that fits is given. */
static const struct {
	const char *source, *note, *advice;
} remedies[] = {
	{ "cuda", "not chosen", "set FI_MEMMON_CUDA=on if GPU memory is registered" },
	{ NULL, "not chosen", "unset FI_MEMMON_SOURCES and FI_MR_CACHE_MONITOR" },
	{ NULL, "not in this build", "build memmon with -Dhooks=enabled" },
	{ "import", "", NULL },
	{ "userfaultfd", "forbidden",
	  "allow userfaultfd in the sandbox's seccomp profile; before Linux 5.11, set "
	  "vm.unprivileged_userfaultfd=1" },
	{ "userfaultfd", "does not offer",
	  "use a kernel with CONFIG_USERFAULTFD, and allow the call in any sandbox" },
	{ "userfaultfd", "kernel", "use a newer kernel" },
	{ "userfaultfd", "Valgrind", "run without Valgrind" },
	{ "userfaultfd", "", "raise the limits on descriptors, threads and memory" },
	{ "memhooks", "",
	  "let processes write to their code (SELinux, MemoryDenyWriteExecute), and remove other "
	  "patchers from LD_PRELOAD" },
};

static const char *remedy(const char *source, const char *note)
{
	for (size_t i = 0; i < MM_COUNT(remedies); i++)
		if ((!remedies[i].source || !strcmp(remedies[i].source, source)) &&
		    strstr(note, remedies[i].note))
			return remedies[i].advice;
	return NULL;
}

static enum mm_outcome keep_record(struct mm_job *job, enum mm_outcome outcome)
{
	const struct mm_record *record = memmon_private_record();

	if (record)
		memcpy(&job->record, record, sizeof(*record));
	return outcome;
}

static enum mm_outcome load(struct mm_job *job)
{
	mm_fabric_load();
	return keep_record(job, MM_SEEN);
}

static enum mm_outcome connect_and_start(struct mm_job *job)
{
	struct memmon *client;
	struct mm_loopback loopback;
	int ret = mm_fabric_connect(&loopback);

	/* Without a domain, nothing else would start the sources. */
	memmon_open(NULL, &client);
	return keep_record(job,
			   ret ? mm_job_fail(job, loopback.failed, fi_strerror(-ret)) : MM_SEEN);
}

static enum mm_outcome find_default(struct mm_job *job)
{
	char *path = mm_fabric_default_path();

	snprintf(job->text, sizeof(job->text), "%s", path ?: "");
	free(path);
	return MM_SEEN;
}

static struct mm_job *ask(enum mm_outcome (*question)(struct mm_job *job))
{
	struct mm_job *job = mm_jobs_create(1);

	job->run = question;
	mm_jobs_run(job, 1);
	return job;
}

static char *ask_default(void)
{
	const struct mm_job *job = ask(find_default);

	return job->outcome == MM_SEEN ? strdup(job->text) : NULL;
}

static const char *why_not_in_charge(const struct mm_job *probe)
{
	if (probe->outcome == MM_HUNG || probe->outcome == MM_CRASHED)
		return "libfabric hung or crashed as it started";
	if (!probe->record.loaded)
		return "libfabric does not load the plugin; FI_LOG_LEVEL=debug shows why";
	if (probe->record.aside[0])
		return probe->record.aside;
	if (probe->outcome == MM_SEEN && !probe->record.started)
		return "the verbs domain did not take it as its monitor";
	return NULL;
}

static void add_sources(json_t *result, const struct mm_record *record, json_t *findings)
{
	const struct mm_source_state *states = record->stats.sources;
	json_t *report = mm_report_of(record), *source;
	const char *name;

	json_object_foreach(json_object_get(report, "sources"), name, source) {
		const char *advice = json_is_true(json_object_get(source, "running"))
					     ? NULL
					     : remedy(name, mm_get_text(source, "note", ""));

		json_object_set_new(source, "advice", json_pack("s?", advice));
	}
	json_object_set(result, "sources", json_object_get(report, "sources"));
	json_object_set(result, "symbols", json_object_get(report, "symbols"));
	json_decref(report);
	if (states[MM_BY_MEMHOOKS].status != MM_RUNNING &&
	    states[MM_BY_USERFAULTFD].status != MM_RUNNING)
		json_array_append_new(findings,
				      json_string("neither memhooks nor userfaultfd runs"));
}

static json_t *locked_memory(bool matters, json_t *findings)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur > INT64_MAX)
		return json_null();
	if (matters && limit.rlim_cur < LITTLE_LOCKED_MEMORY)
		json_array_append_new(findings,
				      json_string("the limit on locked memory is low; raise "
						  "it with ulimit -l or LimitMEMLOCK"));
	return json_integer((json_int_t)limit.rlim_cur);
}

json_t *mm_survey(void)
{
	json_t *findings = mm_need(json_array()), *result, *devices;
	bool by_default, wired;
	const struct mm_job *probe;
	const char *why;
	char *folder;

	/* Asking for the record keeps it even where memmon is switched off. */
	setenv("FI_MEMMON_REPORT", "/dev/null", 1);
	by_default = ask(load)->record.loaded;
	mm_enable_plugin(ask_default);
	probe = ask(connect_and_start);
	unsetenv("FI_MEMMON_REPORT");

	devices = mm_devices();
	wired = probe->outcome == MM_SEEN;
	why = why_not_in_charge(probe);
	if (why)
		json_array_append_new(findings, mm_json_format("memmon is not in charge: %s", why));
	if (json_array_size(devices) && !wired)
		json_array_append_new(findings,
				      mm_json_format("verbs cannot connect to itself (%s); does an "
						     "active port have an IP address?",
						     probe->text));
	folder = mm_plugin_folder();
	result = mm_need(json_pack(
		"{s:i,s:s,s:o,s:o?,s:o,s:o,s:b,s:b,s:b}", "memmon_check", CHECK_FORMAT, "memmon",
		MM_VERSION, "libfabric",
		json_sprintf("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version())), "devices",
		devices, "locked_memory", locked_memory(json_array_size(devices), findings),
		"plugin_folder", mm_json_format("%s", folder), "loaded_by_default", by_default,
		"in_charge", !why, "rdma", wired));
	free(folder);
	add_sources(result, &probe->record, findings);
	json_object_set_new(result, "findings", findings);
	return result;
}
