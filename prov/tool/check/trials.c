// SPDX-License-Identifier: BSD-2-Clause
#include <fnmatch.h>
#include <memmon.h>
#include <sys/uio.h>

#include "check.h"

/* Once connected, a trial takes a moment. One that takes this long has met a monitor that hangs. */
#define TIMEOUT_SECONDS 10
#define CACHE_TIMEOUT_MS 200

/* A column of the table. */
struct mm_column {
	const char *name;
	const char *sources, *stock; /* FI_MEMMON_SOURCES and FI_MR_CACHE_MONITOR, if overridden */
	bool bypassing; /* the process is made so, whatever the release */
	bool has_known_gaps; /* what it misses is no finding */
};

#define MONITORS 4
#define MEMMON_COLUMNS 2

static const struct mm_column alone[MONITORS] = {
	{ "memmon" },
	{ "memmon, bypassing", .bypassing = true },
	{ "memhooks alone", "memhooks", .has_known_gaps = true },
	{ "userfaultfd alone", "userfaultfd", .has_known_gaps = true },
};

static const struct mm_column with_stock[MONITORS] = {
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

static MM_LIST(const struct mm_release *) chosen;

const char *mm_inline_module(void)
{
	return mm_private_file(MM_INLINE_MODULE);
}

static int configure(const struct mm_column *monitor)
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

/* These end the job if a step has failed. */
static void need(struct mm_job *job, const char *step, int error)
{
	if (error)
		mm_job_fail(job, step, error == -ENOTSUP ? NULL : strerror(-error));
}

static int need_verbs(struct mm_job *job, const struct mm_loopback *loopback, int ret)
{
	if (ret < 0)
		mm_job_fail(job, loopback->failed, fi_strerror(-ret));
	return ret;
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
	struct memmon_watch *watch = NULL;
	struct mm_buffer buffer = { 0 };
	struct memmon *client;
	int held = -1;

	need(job, "preparing", configure(job->column));
	if (!job->column->sources)
		mm_read_settings();
	need(job, "preparing", memmon_open(NULL, &client) ?: job->release->make(&buffer));
	memset(buffer.addr, 1, buffer.len);
	memmon_watch(client, buffer.addr, buffer.len, &watch);
	if (job->release->protects && (held = hold_first_page(&buffer)) < 0)
		return MM_UNSUPPORTED;
	need(job, "releasing", job->release->replace(&buffer));
	if (!watch)
		return MM_UNCACHED;
	return memmon_valid(watch) && (held < 0 || !page_was_kept(&buffer, held)) ? MM_STALE
										  : MM_SEEN;
}

static enum mm_outcome read_by_rdma(struct mm_job *job)
{
	struct mm_buffer buffer = { 0 };
	struct mm_loopback loop;
	int cached;

	need(job, "preparing", configure(job->column));
	need_verbs(job, &loop, mm_connect_first_domain(&loop));
	alarm(TIMEOUT_SECONDS);
	need(job, "preparing", job->release->make(&buffer));
	if (!need_verbs(job, &loop, mm_loopback_reads_current(&loop, buffer.addr, buffer.len)))
		mm_job_fail(job, "fi_read", "wrong data, before any release");
	cached = mm_loopback_cached(&loop, buffer.addr, buffer.len, CACHE_TIMEOUT_MS);
	need_verbs(job, &loop, cached);
	need(job, "releasing", job->release->replace(&buffer));
	if (!need_verbs(job, &loop, mm_loopback_reads_current(&loop, buffer.addr, buffer.len)))
		return MM_STALE;
	return cached ? MM_SEEN : MM_UNCACHED;
}

static bool matches(const struct mm_release *release, char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, release->name, 0))
		patterns++;
	return *patterns;
}

void mm_trials_choose(char *const *patterns)
{
	/* One release for each of the two main sources. */
	static char plain[] = "munmap", bypassing[] = "inline-munmap";
	char *const quick[] = { plain, bypassing, NULL };
	const struct mm_release *tables[] = { mm_releases, mm_protection_changes };
	size_t all = 0;

	patterns = mm_request.quick ? quick : patterns;
	for (size_t i = 0; i < MM_COUNT(tables); i++)
		for (const struct mm_release *row = tables[i]; row->name; row++, all++)
			if (!*patterns || matches(row, patterns))
				MM_APPEND(chosen, row);
	for (; *patterns; patterns++) {
		bool found = false;

		MM_FOR_EACH(row, chosen)
			found |= !fnmatch(*patterns, (*row)->name, 0);
		if (!found)
			mm_refuse("no release is called \"%s\"; %s", *patterns,
				  strchr(*patterns, '/') ? "a program needs --program"
							 : "\"fi_memmon check\" lists them");
	}
	if (chosen.count < all)
		mm_note("some_releases", "only %zu of %zu releases were tried", chosen.count, all);
}

/* Returns the code of the finding that a trial amounts to, or NULL. */
static const char *code_of(const struct mm_job *job)
{
	bool stale = job->outcome == MM_STALE;

	if (job->outcome < MM_STALE || (stale && job->column->has_known_gaps))
		return NULL;
	if (job->column->stock)
		return "stock";
	return stale && job->release->bypasses ? "stale_inline" : outcomes[job->outcome].code;
}

static bool is_alike(const struct mm_job *a, const struct mm_job *b)
{
	return a->column == b->column && a->outcome == b->outcome && code_of(a) == code_of(b);
}

/* Makes one finding of the trials that failed alike, and names the first. */
static void assess(const struct mm_job *jobs, size_t count)
{
	size_t unsupported = 0;

	for (const struct mm_job *job = jobs; job < jobs + count; job++) {
		const struct mm_job *first = NULL;
		size_t times = 0;

		unsupported += job->outcome == MM_UNSUPPORTED && job->column == jobs->column;
		for (size_t i = 0; i < count; i++)
			if (is_alike(job, &jobs[i]) && !times++)
				first = &jobs[i];
		if (first == job && code_of(job))
			mm_finding(code_of(job), "%s: %s in %zu of the trials, first %s%s%s",
				   job->column->name, outcomes[job->outcome].code, times,
				   job->release->name, job->text[0] ? ": " : "", job->text);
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
		line = mm_phrase("%s%-19s", line, jobs[i].column->name);
	mm_show(NULL, "%s", line);
	for (const struct mm_job *job = jobs; job < jobs + count;) {
		const struct mm_release *release = job->release;
		json_t *row = json_object();

		line = mm_phrase("%-25s", release->name);
		for (size_t i = 0; i < columns; i++, job++) {
			line = mm_phrase("%s%-19s", line, outcomes[job->outcome].cell);
			json_object_set_new(row, job->column->name,
					    json_string(outcomes[job->outcome].code));
		}
		mm_show(NULL, "%s", line);
		json_object_set_new(table, release->name, row);
	}
	mm_put("trials", table);
}

void mm_trials(bool by_rdma)
{
	const struct mm_column *monitors = by_rdma ? with_stock : alone;
	size_t columns = mm_request.quick		? 1
			 : by_rdma && !mm_request.stock ? MEMMON_COLUMNS
							: MONITORS;
	size_t count = chosen.count * columns;
	struct mm_job *jobs = mm_jobs_create(count);

	for (size_t i = 0; i < count; i++)
		jobs[i] = (struct mm_job){ by_rdma ? read_by_rdma : ask_sources,
					   chosen.at[i / columns], &monitors[i % columns] };
	mm_show_text(NULL, "");
	mm_show_text(NULL,
		     by_rdma ? "A release that is seen was verified by RDMA read."
			     : "Without a device, only memmon's sources were tested. What one "
			       "misses alone is no finding.");
	mm_jobs_run(jobs, count);
	show_table(jobs, count, columns);
	assess(jobs, count);
}
