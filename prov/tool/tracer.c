// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tool.h"

#define TRACE_FORMAT 1
/* Events between two looks at the signals. */
#define BATCH 1024

static struct {
	struct mm_ring *ring;
	const char *path;
	FILE *file;
	bool failed;
	uint64_t start, waiting_since, events, lost;
	json_t *stale; /* by library: a count, and the first line */
	json_t *registering; /* the pids that pinned pages, as keys */
	json_t *gaps; /* why a release may have gone unseen: sentences, by code */
} tracer;

/* After a failure the events are still read, so that the program never waits for the disk. */
static void check_file(bool flush)
{
	if (!tracer.failed && (flush || ferror(tracer.file)))
		tracer.failed = !mm_flush(tracer.file, tracer.path);
}

static void write_line(json_t *line)
{
	if (!tracer.failed)
		mm_json_print(tracer.file, line);
	check_file(false);
	json_decref(line);
}

static void preload(void)
{
	char *library = mm_private_file(MM_TRACER), *list;
	const char *theirs = getenv("LD_PRELOAD") ?: "";

	if (strpbrk(library, ": "))
		mm_refuse("LD_PRELOAD cannot name %s, because of a space or colon", library);
	/* The library goes last, since a sanitizer's runtime must be first. */
	list = mm_format("%s%s%s", theirs, *theirs ? ":" : "", library);
	setenv("LD_PRELOAD", list, 1);
	free(list);
	free(library);
}

static struct mm_ring *create_ring(void)
{
	int fd = mm_share(MM_RING_NAME, MM_RING_VARIABLE);
	struct mm_ring *ring = MAP_FAILED;
	struct rlimit limit;

	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof(*ring))
		mm_refuse("a trace needs a file size limit (ulimit -f) of %zu bytes",
			  sizeof(*ring));
	/*
	 * The pages are allocated now, so that no traced process gets SIGBUS when memory is short.
	 */
	errno = posix_fallocate(fd, 0, sizeof(*ring));
	if (!errno)
		ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		mm_refuse("cannot create shared memory for the trace: %s", strerror(errno));
	return ring;
}

void mm_tracer_start(const char *path)
{
	if (!MM_WITH_VERBS)
		mm_refuse("this fi_memmon was built without libibverbs, and cannot trace");
	preload();
	tracer.ring = create_ring();
	tracer.path = path;
	tracer.file = mm_create(path);
	tracer.stale = mm_need(json_object());
	tracer.registering = mm_need(json_object());
	tracer.gaps = mm_need(json_object());
	tracer.start = mm_ring_time();
	write_line(json_pack("{s:i,s:s,s:i}", "time", 0, "event", "trace", "format", TRACE_FORMAT));
}

static void on_stale(const struct mm_event *made, const struct mm_event *release)
{
	json_t *line = mm_stale_line(made, release);
	json_t *entry = mm_get_or_add(tracer.stale, mm_get_text(line, "library", ""), json_object);

	mm_add_number(entry, "count", 1);
	if (!json_object_get(entry, "first"))
		json_object_set(entry, "first", line);
	write_line(line);
}

/* Deregistrations may be among the lost, so nothing older can be called stale any more. */
static void note_loss(uint64_t count, uint64_t time)
{
	tracer.lost += count;
	mm_pinned_forget_all();
	write_line(json_pack("{s:I,s:s,s:I}", "time", (json_int_t)time, "event", "lost", "count",
			     (json_int_t)count));
}

static void catch_up_on_drops(uint64_t dropped, uint64_t time)
{
	static uint64_t known;

	if (dropped <= known)
		return;
	note_loss(dropped - known, time);
	known = dropped;
}

/* The writer of the next event may have been killed after it took its place. */
static bool is_abandoned(void)
{
	if (!tracer.waiting_since)
		tracer.waiting_since = mm_ring_time();
	return mm_ring_time() - tracer.waiting_since > MM_RING_TIMEOUT_NS / 2;
}

static const char *pid_key(char key[16], int32_t pid)
{
	snprintf(key, 16, "%d", pid);
	return key;
}

static bool step(void)
{
	static uint64_t last_time;
	uint64_t tail = tracer.ring->tail;
	struct mm_ring_slot *slot = &tracer.ring->slots[tail % MM_RING_SLOTS];
	struct mm_event event = { .kind = MM_EVENT_KINDS };
	char key[16];

	if (slot->filled == tail + 1)
		event = slot->event;
	else if (tracer.ring->head == tail || !is_abandoned())
		return false;
	tracer.waiting_since = 0;
	tracer.ring->tail = tail + 1;
	if (event.kind >= MM_EVENT_KINDS) {
		note_loss(1, last_time);
		return true;
	}
	last_time = event.time -= tracer.start;
	catch_up_on_drops(event.lost, event.time);
	tracer.events++;
	if (event.flags & MM_EVENT_PINS)
		json_object_set_new(tracer.registering, pid_key(key, event.pid), json_false());
	write_line(mm_event_line(&event));
	mm_pinned_follow(&event, on_stale);
	return true;
}

bool mm_tracer_drain(void)
{
	int done = 0;

	while (done < BATCH && step())
		done++;
	check_file(done < BATCH);
	return done;
}

static void drain_to_end(void)
{
	/* Later events are left, since a process that the command left behind may never end. */
	for (uint64_t end = tracer.ring->head; tracer.ring->tail < end;)
		if (!step())
			usleep(1000);
	catch_up_on_drops(tracer.ring->lost, mm_ring_time() - tracer.start);
}

static void add_gap(const char *code, const char *sentence)
{
	json_object_set_new(tracer.gaps, code, json_string(sentence));
}

void mm_tracer_review(const struct mm_record *record)
{
	const struct mm_stats *stats = &record->stats;
	char key[16];

	drain_to_end();
	if (!json_object_get(tracer.registering, pid_key(key, record->pid))) {
		if (mm_stats_misses(stats) && (mm_notes(record)->started || stats->cache.domains))
			add_gap("untraced", "a process's cache registered memory past the trace");
		return;
	}
	if (!mm_notes(record)->traced)
		return;
	json_object_set_new(tracer.registering, key, json_true());
	if (stats->sources[MM_BY_MEMHOOKS].status != MM_RUNNING)
		add_gap("no_hooks", "memhooks did not run in a process that registered memory");
	else if (!mm_sources_suffice(stats))
		add_gap("no_userfaultfd",
			"userfaultfd did not run in a process that may bypass libc");
	if (stats->process != MM_PLAIN && stats->invalidated[MM_BY_FORK])
		add_gap("forked", "after a fork, userfaultfd does not watch older registrations");
	if (stats->process != MM_PLAIN &&
	    (stats->invalidated[MM_BY_FLUSH] || stats->invalidated[MM_BY_EVICTION]))
		add_gap("flushed", "after a flush, userfaultfd does not watch older registrations");
	if (stats->blind_releases)
		add_gap("flushed", "the hooks saw a release, but not which pages it took");
	if (stats->shared_flushes)
		add_gap("shared", "shared memory may have been released through another mapping");
	for (enum mm_reason reason = 0; reason < MM_REASONS; reason++)
		if (stats->declined[reason])
			add_gap("declined", "some registered memory could not be watched");
	if (stats->file_watches)
		add_gap("files", "a file was registered, and its truncation is not traced");
}

json_t *mm_tracer_finish(const struct mm_summary *summary)
{
	const char *pid;
	json_t *reviewed;

	drain_to_end();
	mm_pinned_forget_all();
	check_file(true);
	if (fclose(tracer.file) && !tracer.failed) {
		mm_complain("cannot write %s: %s", tracer.path, strerror(errno));
		tracer.failed = true;
	}
	if (!json_object_size(tracer.registering))
		add_gap("no_registration", "no registration that pins pages was traced");
	json_object_foreach(tracer.registering, pid, reviewed)
		if (!json_is_true(reviewed))
			add_gap("no_record", "a process that registered memory left no statistics");
	if (tracer.lost)
		add_gap("lost", "events were lost");
	if (json_array_size(summary->missing) || summary->size_unknown)
		add_gap("other_ranks", "not every rank of the job was seen on this node");
	json_decref(tracer.registering);
	return mm_need(json_pack("{s:I,s:I,s:b,s:o,s:o}", "events", (json_int_t)tracer.events,
				 "lost", (json_int_t)tracer.lost, "written", !tracer.failed,
				 "stale", tracer.stale, "gaps", tracer.gaps));
}

void mm_tracer_print(FILE *out, const json_t *trace, bool protected)
{
	json_t *stale = json_object_get(trace, "stale"), *gaps = json_object_get(trace, "gaps");
	const char *library, *code;
	json_t *entry;

	mm_line(out, "%-13s%lld events, %lld lost%s; %s", "trace", mm_get_number(trace, "events"),
		mm_get_number(trace, "lost"), tracer.failed ? ", not all written" : "",
		json_object_size(stale)	 ? "pages were released under live registrations"
		: json_object_size(gaps) ? "it CANNOT TELL whether a registration went stale"
					 : "no pages were released under a live registration");
	json_object_foreach(gaps, code, entry)
		mm_line(out, "%-13s%s", "not seen", json_string_value(entry));
	json_object_foreach(stale, library, entry) {
		const json_t *first = json_object_get(entry, "first");

		mm_line(out, "%-13s%lld made by %s%s", "stale", mm_get_number(entry, "count"),
			library,
			protected && strstr(library, "libfabric.so") ? " (normal for its cache)"
								     : "");
		mm_line(out, "%-13s  first: pid %lld, %lld bytes at %s, lkey %lld, offset %s", "",
			mm_get_number(first, "pid"), mm_get_number(first, "length"),
			mm_get_text(first, "address", "0"), mm_get_number(first, "lkey"),
			mm_get_text(first, "offset", "unknown"));
	}
}
