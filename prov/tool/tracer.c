// SPDX-License-Identifier: BSD-2-Clause
#include "tool.h"

#define TRACE_FORMAT 1
/* Events between two looks at the signals. */
#define BATCH 1024

/* Why a release may have gone unseen. */
enum gap {
	NO_REGISTRATION,
	UNTRACED,
	NO_HOOKS,
	NO_USERFAULTFD,
	NO_RECORD,
	DECLINED,
	FILES,
	FORKED,
	FLUSHED,
	SHARED,
	LOST,
	OTHER_RANKS,
	GAPS
};

static const struct {
	const char *code, *words;
} gaps[GAPS] = {
	{ "no_registration", "no registration that pins pages was traced" },
	{ "untraced", "a process's cache registered memory past the trace" },
	{ "no_hooks", "memhooks did not run in a process that registered memory" },
	{ "no_userfaultfd", "userfaultfd did not run in a process that may bypass libc" },
	{ "no_record", "a process that registered memory left no statistics" },
	{ "declined", "some registered memory could not be watched" },
	{ "files", "a file was registered, and its truncation is not traced" },
	{ "forked", "after a fork, userfaultfd does not watch older registrations" },
	{ "flushed", "watches were dropped as a precaution, or a release's range was not seen" },
	{ "shared", "shared memory may have been released through another mapping" },
	{ "lost", "events were lost" },
	{ "other_ranks", "not every rank of the job was seen on this node" },
};

/* The stale registrations that one library made. */
struct culprit {
	int64_t count;
	struct mm_event first;
};

/* A process that pinned pages. */
struct pinner {
	int32_t pid;
	bool reviewed;
};

static struct {
	struct mm_ring *ring;
	const char *path;
	FILE *file;
	bool failed, has_gap[GAPS];
	uint64_t start, waiting_since, events, lost;
	MM_LIST(struct culprit) culprits;
	MM_LIST(struct pinner) pinners;
} tracer;

/* After a failure the events are still read, so that the program never waits for the disk. */
static void check_file(bool flush)
{
	if (!tracer.failed && (flush || ferror(tracer.file)))
		tracer.failed = !mm_flush(tracer.file, tracer.path);
}

static void write_line(json_t *line)
{
	if (tracer.failed)
		json_decref(line);
	else
		mm_json_print(tracer.file, line);
	check_file(false);
}

static void preload(void)
{
	const char *library = mm_private_file(MM_TRACER);
	const char *theirs = getenv("LD_PRELOAD") ?: "";

	if (strpbrk(library, ": "))
		mm_refuse("LD_PRELOAD cannot name %s, because of a space or colon", library);
	/* The library goes last, since a sanitizer's runtime must be first. */
	setenv("LD_PRELOAD", mm_phrase("%s%s%s", theirs, *theirs ? ":" : "", library), 1);
}

static struct mm_ring *create_ring(void)
{
	int fd = mm_share(MM_RING_NAME, MM_RING_VARIABLE);
	struct mm_ring *ring = MAP_FAILED;
	struct rlimit limit;

	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof(*ring))
		mm_refuse("a trace needs a file size limit (ulimit -f) of %zu bytes",
			  sizeof(*ring));
	/* Allocated now, so that no traced process gets SIGBUS when memory is short. */
	errno = posix_fallocate(fd, 0, sizeof(*ring));
	if (!errno)
		ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		mm_refuse("cannot create shared memory for the trace: %m");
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
	tracer.start = mm_ring_time();
	write_line(json_pack("{s:i,s:s,s:i}", "time", 0, "event", "trace", "format", TRACE_FORMAT));
}

static void on_stale(const struct mm_event *made, const struct mm_event *release)
{
	struct mm_event stale = *made;

	stale.time = release->time;
	stale.tid = release->tid;
	strcpy(stale.call, "stale");
	memcpy(stale.name, release->name, sizeof(stale.name));
	stale.library[sizeof(stale.library) - 1] = '\0';
	write_line(mm_event_line(&stale));
	MM_FOR_EACH(culprit, tracer.culprits) {
		if (!strcmp(culprit->first.library, stale.library)) {
			culprit->count++;
			return;
		}
	}
	MM_APPEND(tracer.culprits, (struct culprit){ 1, stale });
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

static struct pinner *find_pinner(int32_t pid)
{
	for (size_t i = tracer.pinners.count; i--;)
		if (tracer.pinners.at[i].pid == pid)
			return &tracer.pinners.at[i];
	return NULL;
}

static bool step(void)
{
	static uint64_t last_time;
	uint64_t tail = tracer.ring->tail;
	struct mm_ring_slot *slot = &tracer.ring->slots[tail % MM_RING_SLOTS];
	struct mm_event event = { .kind = MM_EVENT_KINDS };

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
	if ((event.flags & MM_EVENT_PINS) && !find_pinner(event.pid))
		MM_APPEND(tracer.pinners, (struct pinner){ event.pid });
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

void mm_tracer_review(const struct mm_record *record)
{
	const struct mm_stats *stats = &record->stats;
	bool hooks = stats->sources[MM_BY_MEMHOOKS].status == MM_RUNNING;
	bool plain = stats->process == MM_PLAIN, *has_gap = tracer.has_gap;
	struct pinner *pinner;

	drain_to_end();
	pinner = find_pinner(record->pid);
	has_gap[UNTRACED] |= !pinner && mm_stats_misses(stats) &&
			     (mm_notes(record)->started || stats->cache.domains);
	if (!pinner || !mm_notes(record)->traced)
		return;
	pinner->reviewed = true;
	has_gap[NO_HOOKS] |= !hooks;
	has_gap[NO_USERFAULTFD] |= hooks && !mm_sources_suffice(stats);
	has_gap[FORKED] |= !plain && stats->invalidated[MM_BY_FORK];
	has_gap[FLUSHED] |=
		stats->blind_releases ||
		(!plain && (stats->invalidated[MM_BY_FLUSH] || stats->invalidated[MM_BY_EVICTION]));
	has_gap[SHARED] |= stats->shared_flushes != 0;
	has_gap[DECLINED] |= mm_stats_misses(stats) > stats->watches;
	has_gap[FILES] |= stats->file_watches != 0;
}

void mm_tracer_finish(bool whole_job)
{
	drain_to_end();
	mm_pinned_forget_all();
	check_file(true);
	if (fclose(tracer.file) && !tracer.failed) {
		mm_complain("cannot write %s: %m", tracer.path);
		tracer.failed = true;
	}
	for (size_t i = 0; i < tracer.pinners.count; i++)
		tracer.has_gap[NO_RECORD] |= !tracer.pinners.at[i].reviewed;
	tracer.has_gap[NO_REGISTRATION] = !tracer.pinners.count;
	tracer.has_gap[LOST] = tracer.lost;
	tracer.has_gap[OTHER_RANKS] = !whole_job;
}

json_t *mm_tracer_json(void)
{
	json_t *stale = json_object(), *found = json_object();

	MM_FOR_EACH(culprit, tracer.culprits) {
		json_t *first = mm_event_line(&culprit->first);

		json_object_set_new(stale, json_string_value(json_object_get(first, "library")),
				    json_pack("{s:I,s:o}", "count", (json_int_t)culprit->count,
					      "first", first));
	}
	for (enum gap gap = 0; gap < GAPS; gap++)
		if (tracer.has_gap[gap])
			json_object_set_new(found, gaps[gap].code, json_string(gaps[gap].words));
	return mm_need(json_pack("{s:I,s:I,s:b,s:o,s:o}", "events", (json_int_t)tracer.events,
				 "lost", (json_int_t)tracer.lost, "written", !tracer.failed,
				 "stale", stale, "gaps", found));
}

void mm_tracer_print(FILE *out, bool protected)
{
	const char *result = "no pages were released under a live registration";

	if (tracer.culprits.count)
		result = "pages were released under live registrations";
	else if (memchr(tracer.has_gap, true, sizeof(tracer.has_gap)))
		result = "it CANNOT TELL whether a registration went stale";
	mm_line(out, "%-13s%" PRIu64 " events, %" PRIu64 " lost%s; %s", "trace", tracer.events,
		tracer.lost, tracer.failed ? ", not all written" : "", result);
	for (enum gap gap = 0; gap < GAPS; gap++)
		if (tracer.has_gap[gap])
			mm_line(out, "%-13s%s", "not seen", gaps[gap].words);
	MM_FOR_EACH(culprit, tracer.culprits) {
		const struct mm_event *made = &culprit->first;

		mm_line(out, "%-13s%" PRId64 " made by %s%s", "stale", culprit->count,
			made->library,
			protected && mm_is_libfabric(made->library) ? " (normal for its cache)"
								    : "");
		mm_line(out,
			"%-13s  first: pid %d, %" PRIu64 " bytes at %#" PRIx64
			", lkey %u, offset %#" PRIx64,
			"", made->pid, made->length, made->address, made->lkey, made->offset);
	}
}
