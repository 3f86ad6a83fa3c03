// SPDX-License-Identifier: BSD-2-Clause
#include "tool.h"

#define TRACE_FORMAT 1
/* Events between two looks at the signals. */
#define BATCH 1024

/* Why a release may have gone unseen. */
struct gap {
	const char *code, *words;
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
	bool failed;
	uint64_t start, waiting_since, events, lost;
	MM_LIST(struct culprit) culprits;
	MM_LIST(struct gap) gaps;
	MM_LIST(struct pinner) pinners;
} tracer;

/* After a failure the events are still read, so that the program never waits for the disk. */
static void flush(void)
{
	tracer.failed = tracer.failed || !mm_flush(tracer.file, tracer.path);
}

static void write_line(json_t *line)
{
	char *text = mm_need(json_dumps(line, JSON_COMPACT));

	if (!tracer.failed && fprintf(tracer.file, "%s\n", text) < 0)
		flush();
	free(text);
	json_decref(line);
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
	if (done < BATCH)
		flush();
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

static void gap_if(bool applies, const char *code, const char *words)
{
	MM_FOR_EACH(known, tracer.gaps)
		applies &= strcmp(known->code, code) != 0;
	if (applies)
		MM_APPEND(tracer.gaps, (struct gap){ code, words });
}

void mm_tracer_review(const struct mm_record *record)
{
	const struct mm_stats *stats = &record->stats;
	bool hooks = stats->sources[MM_BY_MEMHOOKS].status == MM_RUNNING;
	bool plain = stats->process == MM_PLAIN;
	bool dropped = stats->invalidated[MM_BY_FLUSH] || stats->invalidated[MM_BY_EVICTION];
	bool cached = mm_stats_misses(stats) && (mm_notes(record)->started || stats->cache.domains);
	struct pinner *pinner;

	drain_to_end();
	pinner = find_pinner(record->pid);
	gap_if(!pinner && cached, "untraced", "a process's cache registered memory past the trace");
	if (!pinner || !mm_notes(record)->traced)
		return;
	pinner->reviewed = true;
	gap_if(!hooks, "no_hooks", "memhooks did not run in a process that registered memory");
	gap_if(hooks && !mm_sources_suffice(stats), "no_userfaultfd",
	       "userfaultfd did not run in a process that may bypass libc");
	gap_if(!plain && stats->invalidated[MM_BY_FORK], "forked",
	       "after a fork, userfaultfd does not watch older registrations");
	gap_if(stats->blind_releases || (!plain && dropped), "flushed",
	       "watches were dropped as a precaution, or a release's range was not seen");
	gap_if(stats->shared_flushes, "shared", "another mapping may have released shared memory");
	gap_if(mm_stats_misses(stats) > stats->watches, "declined", "some memory was not watched");
	gap_if(stats->file_watches, "files", "a file was registered; its truncation is not traced");
}

void mm_tracer_finish(bool whole_job)
{
	drain_to_end();
	mm_pinned_forget_all();
	flush();
	if (fclose(tracer.file) && !tracer.failed) {
		mm_complain("cannot write %s: %m", tracer.path);
		tracer.failed = true;
	}
	MM_FOR_EACH(pinner, tracer.pinners)
		gap_if(!pinner->reviewed, "no_record", "a traced process left no statistics");
	gap_if(!tracer.pinners.count, "no_registration", "no registration was seen to pin pages");
	gap_if(tracer.lost, "lost", "events were lost");
	gap_if(!whole_job, "other_ranks", "not every rank of the job was seen on this node");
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
	MM_FOR_EACH(gap, tracer.gaps)
		json_object_set_new(found, gap->code, json_string(gap->words));
	return mm_need(json_pack("{s:I,s:I,s:b,s:o,s:o}", "events", (json_int_t)tracer.events,
				 "lost", (json_int_t)tracer.lost, "written", !tracer.failed,
				 "stale", stale, "gaps", found));
}

void mm_tracer_print(FILE *out, bool protected)
{
	const char *result = "no pages were released under a live registration";

	if (tracer.culprits.count)
		result = "pages were released under live registrations";
	else if (tracer.gaps.count)
		result = "it CANNOT TELL whether a registration went stale";
	mm_line(out, "%-13s%" PRIu64 " events, %" PRIu64 " lost%s; %s", "trace", tracer.events,
		tracer.lost, tracer.failed ? ", not all written" : "", result);
	MM_FOR_EACH(gap, tracer.gaps)
		mm_line(out, "%-13s%s", "not seen", gap->words);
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
