// SPDX-License-Identifier: BSD-2-Clause
#include "trials.h"

#include <errno.h>
#include <fnmatch.h>
#include <memmon.h>
#include <stdlib.h>

#include "fabric.h"
#include "jobs.h"
#include "releases.h"
#include "tool/places.h"

/* Once connected, a trial takes a moment. One that takes this long has met a monitor that hangs. */
#define TIMEOUT_SECONDS 10
#define CACHE_TIMEOUT_MS 200

struct monitor {
	const char *name;
	const char *sources, *stock; /* FI_MEMMON_SOURCES and FI_MR_CACHE_MONITOR, if overridden */
	bool has_known_gaps; /* so that what it misses is no finding */
};

#define MONITORS 3

static const struct monitor alone[MONITORS] = {
	{ "memmon" },
	{ "memhooks alone", "memhooks", .has_known_gaps = true },
	{ "userfaultfd alone", "userfaultfd", .has_known_gaps = true },
};

static const struct monitor rivals[MONITORS] = {
	{ "memmon" },
	{ "stock memhooks", "off", "memhooks" },
	{ "stock userfaultfd", "off", "userfaultfd" },
};

static const char *const outcomes[] = {
	[MM_SEEN] = "seen",	[MM_UNCACHED] = "uncached", [MM_UNSUPPORTED] = "unsupported",
	[MM_STALE] = "stale",	[MM_HUNG] = "hung",	    [MM_CRASHED] = "crashed",
	[MM_FAILED] = "failed",
};

const char *mm_inline_module(void)
{
	static char *path;

	return path = path ?: mm_private_file(MM_INLINE_MODULE);
}

static void configure(const struct monitor *monitor)
{
	if (monitor->sources)
		setenv("FI_MEMMON_SOURCES", monitor->sources, 1);
	if (monitor->stock)
		setenv("FI_MR_CACHE_MONITOR", monitor->stock, 1);
}

static enum mm_outcome step_failed(struct mm_job *job, const char *step, int error)
{
	return error == -ENOTSUP ? MM_UNSUPPORTED : mm_job_fail(job, step, strerror(-error));
}

static enum mm_outcome ask_sources(struct mm_job *job)
{
	const struct mm_release *release = job->subject;
	struct memmon_watch *watch = NULL;
	struct mm_buffer buffer = { 0 };
	struct memmon *client;
	int ret;

	configure(job->setting);
	ret = memmon_open(NULL, &client) ?: release->make(&buffer);
	if (ret)
		return step_failed(job, "preparing", ret);
	memset(buffer.addr, 1, buffer.len);
	memmon_watch(client, buffer.addr, buffer.len, &watch);
	ret = release->replace(&buffer);
	if (ret)
		return step_failed(job, "releasing", ret);
	return !watch ? MM_UNCACHED : memmon_valid(watch) ? MM_STALE : MM_SEEN;
}

static enum mm_outcome read_by_rdma(struct mm_job *job)
{
	const struct mm_release *release = job->subject;
	struct mm_buffer buffer = { 0 };
	struct mm_loopback loopback;
	int ret, cached;

	configure(job->setting);
	ret = mm_fabric_connect(&loopback);
	if (ret)
		return mm_job_fail(job, loopback.failed, fi_strerror(-ret));
	alarm(TIMEOUT_SECONDS);
	ret = release->make(&buffer);
	if (ret)
		return step_failed(job, "preparing", ret);
	ret = mm_loopback_reads_current(&loopback, buffer.addr, buffer.len);
	if (!ret)
		return mm_job_fail(job, "fi_read", "wrong data, before any release");
	cached = ret < 0 ? ret
			 : mm_loopback_cached(&loopback, buffer.addr, buffer.len, CACHE_TIMEOUT_MS);
	if (cached < 0)
		return mm_job_fail(job, loopback.failed, fi_strerror(-cached));
	ret = release->replace(&buffer);
	if (ret)
		return step_failed(job, "releasing", ret);
	ret = mm_loopback_reads_current(&loopback, buffer.addr, buffer.len);
	if (ret < 0)
		return mm_job_fail(job, loopback.failed, fi_strerror(-ret));
	return !ret ? MM_STALE : cached ? MM_SEEN : MM_UNCACHED;
}

void mm_trials_check_patterns(char *const *patterns)
{
	for (; *patterns; patterns++) {
		const struct mm_release *release = mm_releases;

		while (release->name && fnmatch(*patterns, release->name, 0))
			release++;
		if (!release->name)
			mm_refuse("no way of releasing memory is called \"%s\"; "
				  "\"fi_memmon check\" lists them",
				  *patterns);
	}
}

static bool is_chosen(const struct mm_release *release, char *const *patterns)
{
	bool chosen = !*patterns;

	for (; *patterns; patterns++)
		chosen |= !fnmatch(*patterns, release->name, 0);
	return chosen;
}

/* One finding for each kind of bad outcome, with the first way that had it. */
static void assess(const struct monitor *monitor, const struct mm_job *jobs, size_t count,
		   json_t *findings)
{
	for (unsigned int bad = monitor->has_known_gaps ? MM_STALE + 1 : MM_STALE; bad <= MM_FAILED;
	     bad++) {
		const struct mm_job *first = NULL;
		size_t times = 0;

		for (size_t i = 0; i < count; i++)
			if (jobs[i].setting == monitor && jobs[i].outcome == bad && !times++)
				first = &jobs[i];
		if (first)
			json_array_append_new(
				findings,
				mm_json_format("%s: %s in %zu of the trials, first %s%s%s",
					       monitor->name, outcomes[bad], times,
					       ((const struct mm_release *)first->subject)->name,
					       first->text[0] ? ": " : "", first->text));
	}
}

json_t *mm_trials(enum mm_trial_mode mode, char *const *patterns, json_t *findings)
{
	const struct monitor *monitors = mode == MM_SOURCES_ALONE ? alone : rivals;
	size_t columns = mode == MM_BY_RDMA ? 1 : MONITORS, rows = 0, count = 0;
	json_t *table = mm_need(json_object());
	struct mm_job *jobs;

	while (mm_releases[rows].name)
		rows++;
	jobs = mm_jobs_create(rows * columns);
	for (const struct mm_release *release = mm_releases; release->name; release++)
		for (size_t i = 0; i < columns && is_chosen(release, patterns); i++)
			jobs[count++] = (struct mm_job){ mode == MM_SOURCES_ALONE ? ask_sources
										  : read_by_rdma,
							 release, &monitors[i] };
	mm_jobs_run(jobs, count);
	for (size_t i = 0; i < count; i++) {
		const struct mm_release *release = jobs[i].subject;

		json_object_set_new(mm_get_or_add(table, release->name, json_object),
				    monitors[i % columns].name,
				    json_string(outcomes[jobs[i].outcome]));
	}
	for (size_t i = 0; i < columns; i++)
		assess(&monitors[i], jobs, count, findings);
	return table;
}
