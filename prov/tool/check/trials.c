// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <fnmatch.h>
#include <memmon.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "check.h"

/* Once connected, a trial takes a moment. One that takes this long has met a monitor that hangs. */
#define TIMEOUT_SECONDS 10
#define CACHE_TIMEOUT_MS 200

/* A column of the table. */
struct monitor {
	const char *name;
	const char *sources, *stock; /* FI_MEMMON_SOURCES and FI_MR_CACHE_MONITOR, if overridden */
	bool bypassing; /* the process is made so; else only a release's own inline call does that
			 */
	bool has_known_gaps; /* what it misses is no finding */
};

#define MONITORS 4
#define MEMMON_COLUMNS 2

static const struct monitor alone[MONITORS] = {
	{ "memmon" },
	{ "memmon, bypassing", .bypassing = true },
	{ "memhooks alone", "memhooks", .has_known_gaps = true },
	{ "userfaultfd alone", "userfaultfd", .has_known_gaps = true },
};

static const struct monitor with_stock[MONITORS] = {
	{ "memmon" },
	{ "memmon, bypassing", .bypassing = true },
	{ "stock memhooks", "off", "memhooks" },
	{ "stock userfaultfd", "off", "userfaultfd" },
};

static const struct {
	const char *code, *cell;
} outcomes[] = {
	[MM_SEEN] = { "seen", "seen" },
	[MM_UNCACHED] = { "uncached", "uncached" },
	[MM_UNSUPPORTED] = { "unsupported", "unsupported" },
	[MM_STALE] = { "stale", "STALE" },
	[MM_HUNG] = { "hung", "HUNG" },
	[MM_CRASHED] = { "crashed", "CRASHED" },
	[MM_FAILED] = { "failed", "FAILED" },
};

const char *mm_inline_module(void)
{
	return mm_private_file(MM_INLINE_MODULE);
}

static int configure(const struct monitor *monitor)
{
	if (monitor->sources)
		setenv("FI_MEMMON_SOURCES", monitor->sources, 1);
	if (monitor->stock)
		setenv("FI_MR_CACHE_MONITOR", monitor->stock, 1);
	return monitor->bypassing ? mm_inline_load() : 0;
}

static int connect_by(struct mm_loopback *loopback, uint32_t address_format)
{
	struct fi_info *hints = mm_loopback_hints(FI_EP_MSG);

	if (hints)
		hints->addr_format = address_format;
	return mm_loopback_open_domain(loopback, hints) ?: mm_loopback_connect(loopback);
}

int mm_connect_first_domain(struct mm_loopback *loopback)
{
	/* IPv4 comes first, since the first address of all may be one that is local to a link. */
	int ret = connect_by(loopback, FI_SOCKADDR_IN);

	return ret == -FI_ENODATA && !loopback->info ? connect_by(loopback, FI_FORMAT_UNSPEC) : ret;
}

static enum mm_outcome step_failed(struct mm_job *job, const char *step, int error)
{
	return error == -ENOTSUP ? MM_UNSUPPORTED : mm_job_fail(job, step, strerror(-error));
}

/* Steps through both tables of releases. NULL comes before the first row and after the last. */
static const struct mm_release *next_row(const struct mm_release *row)
{
	const struct mm_release *end = mm_releases;

	while (end->name)
		end++;
	row = !row ? mm_releases : row + 1 == end ? mm_protection_changes : row + 1;
	return row->name ? row : NULL;
}

static bool changes_protection(const struct mm_release *release)
{
	const struct mm_release *row = mm_protection_changes;

	while (row->name && row != release)
		row++;
	return row->name;
}

/* vmsplice() holds on to a page as a device would. Returns the pipe to read it from, or -1. */
static int hold_first_page(const struct mm_buffer *buffer)
{
	int ends[2];

	return !pipe(ends) && vmsplice(ends[1], &(struct iovec){ buffer->addr, 1 }, 1, 0) == 1
		       ? ends[0]
		       : -1;
}

static bool page_was_kept(const struct mm_buffer *buffer, int held)
{
	char byte = 0;

	*(volatile char *)buffer->addr = 2;
	return read(held, &byte, 1) == 1 && byte == 2;
}

static enum mm_outcome ask_sources(struct mm_job *job)
{
	const struct mm_release *release = job->subject;
	struct memmon_watch *watch = NULL;
	struct mm_buffer buffer = { 0 };
	const struct monitor *monitor = job->setting;
	struct memmon *client;
	int ret = configure(monitor), held = -1;

	if (!monitor->sources)
		mm_read_settings();
	ret = ret ?: memmon_open(NULL, &client) ?: release->make(&buffer);
	if (ret)
		return step_failed(job, "preparing", ret);
	memset(buffer.addr, 1, buffer.len);
	memmon_watch(client, buffer.addr, buffer.len, &watch);
	if (changes_protection(release) && (held = hold_first_page(&buffer)) < 0)
		return MM_UNSUPPORTED;
	ret = release->replace(&buffer);
	if (ret)
		return step_failed(job, "releasing", ret);
	if (!watch)
		return MM_UNCACHED;
	return memmon_valid(watch) && (held < 0 || !page_was_kept(&buffer, held)) ? MM_STALE
										  : MM_SEEN;
}

static enum mm_outcome read_by_rdma(struct mm_job *job)
{
	const struct mm_release *release = job->subject;
	struct mm_buffer buffer = { 0 };
	struct mm_loopback loopback;
	int ret, cached;

	ret = configure(job->setting);
	if (ret)
		return step_failed(job, "preparing", ret);
	ret = mm_connect_first_domain(&loopback);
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
		const struct mm_release *release = next_row(NULL);

		while (release && fnmatch(*patterns, release->name, 0))
			release = next_row(release);
		if (!release)
			mm_refuse("no release is called \"%s\"; %s", *patterns,
				  strchr(*patterns, '/') ? "a program needs --program"
							 : "\"fi_memmon check\" lists them");
	}
}

static bool is_chosen(const struct mm_release *release, char *const *patterns)
{
	bool chosen = !*patterns;

	for (; *patterns; patterns++)
		chosen |= !fnmatch(*patterns, release->name, 0);
	return chosen;
}

/* Returns the code of the finding that a trial amounts to, or NULL. */
static const char *code_of(const struct mm_job *job)
{
	const struct mm_release *release = job->subject;
	const struct monitor *monitor = job->setting;

	if (job->outcome < MM_STALE || (job->outcome == MM_STALE && monitor->has_known_gaps))
		return NULL;
	if (monitor->stock)
		return "stock";
	return job->outcome == MM_STALE && release->bypasses ? "stale_inline"
							     : outcomes[job->outcome].code;
}

static bool is_alike(const struct mm_job *a, const struct mm_job *b)
{
	return a->setting == b->setting && a->outcome == b->outcome && code_of(a) == code_of(b);
}

/* Makes one finding of the trials that failed alike, and names the first. */
static void assess(const struct mm_job *jobs, size_t count)
{
	size_t unsupported = 0;

	for (const struct mm_job *job = jobs; job < jobs + count; job++) {
		const struct monitor *monitor = job->setting;
		const struct mm_job *first = NULL;
		size_t times = 0;

		unsupported += job->outcome == MM_UNSUPPORTED && monitor == jobs->setting;
		for (size_t i = 0; i < count; i++)
			if (is_alike(job, &jobs[i]) && !times++)
				first = &jobs[i];
		if (first == job && code_of(job))
			mm_finding(code_of(job), "%s: %s in %zu of the trials, first %s%s%s",
				   monitor->name, outcomes[job->outcome].code, times,
				   ((const struct mm_release *)job->subject)->name,
				   job->text[0] ? ": " : "", job->text);
	}
	if (unsupported)
		mm_note("unsupported",
			"%zu of the releases cannot be made here, and were not tried", unsupported);
}

static void show_table(const struct mm_job *jobs, size_t count, size_t columns)
{
	const char *line = mm_phrase("%-25s", "RELEASE");
	json_t *table = json_object();

	for (size_t i = 0; i < columns; i++)
		line = mm_phrase("%s%-19s", line, ((const struct monitor *)jobs[i].setting)->name);
	mm_show(NULL, "%s", line);
	for (const struct mm_job *job = jobs; job < jobs + count;) {
		const struct mm_release *release = job->subject;
		json_t *row = json_object();

		line = mm_phrase("%-25s", release->name);
		for (size_t i = 0; i < columns; i++, job++) {
			line = mm_phrase("%s%-19s", line, outcomes[job->outcome].cell);
			json_object_set_new(row, ((const struct monitor *)job->setting)->name,
					    json_string(outcomes[job->outcome].code));
		}
		mm_show(NULL, "%s", line);
		json_object_set_new(table, release->name, row);
	}
	mm_put("trials", table);
}

void mm_trials(enum mm_trial_mode mode, bool quick, char *const *patterns)
{
	static char plain[] = "munmap", bypassing[] = "inline-munmap";
	char *const few[] = { plain, bypassing, NULL };
	const struct monitor *monitors = mode == MM_SOURCES_ALONE ? alone : with_stock;
	size_t columns = quick ? 1 : mode == MM_BY_RDMA ? MEMMON_COLUMNS : MONITORS;
	size_t rows = 0, count = 0;
	struct mm_job *jobs;

	for (const struct mm_release *release = NULL; (release = next_row(release));)
		rows++;
	jobs = mm_jobs_create(rows * columns);
	for (const struct mm_release *release = NULL; (release = next_row(release));)
		for (size_t i = 0; i < columns && is_chosen(release, quick ? few : patterns); i++)
			jobs[count++] = (struct mm_job){ mode == MM_SOURCES_ALONE ? ask_sources
										  : read_by_rdma,
							 release, &monitors[i] };
	mm_show(NULL, "%s", "");
	mm_show(NULL, mode == MM_SOURCES_ALONE
			      ? "Without a device, only memmon's sources were tested. What one "
				"misses alone is no finding."
			      : "A release that is seen was verified by RDMA read.");
	mm_jobs_run(jobs, count);
	show_table(jobs, count, columns);
	assess(jobs, count);
	if (count < rows * columns)
		mm_note("some_releases", "only %zu of %zu releases were tried", count / columns,
			rows);
}
