// SPDX-License-Identifier: BSD-2-Clause
/* Every way in which a file loses its pages is seen, and stores into it are not taken for one. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "scratch.h"

#define RACE_TIME (1000 * MM_MILLISECOND)

enum handle { NAMED, UNLINKED_BUT_OPEN, ORPHAN, HANDLES };

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .bypassing = true, .no_query = true },
};

static void begin(const struct variant *variant)
{
	need_hooks();
	if (variant->bypassing)
		need_userfaultfd_on_shared();
	drop_privileges();
	client_open_as(variant);
}

/* A hole leaves a private mapping its copies, except of huge pages. */
static bool takes_pages(enum change change, int flags, enum place place)
{
	return flags == MAP_SHARED || place == HUGETLBFS || change == TRUNCATE ||
	       change == OPEN_TRUNCATING;
}

static void check_changes(int peer, char *p, size_t len, int flags, enum place place)
{
	for (enum change change = 0; change < CHANGES; change++) {
		struct memmon_watch *watch = client_watch(memset(p, 1, len), len);
		uint64_t before = memmon_private_stats()->invalidated[MM_BY_FILES];

		memset(p, 3, len);
		peer_change(peer, STORE);
		cr_assert(memmon_valid(watch));
		peer_change(peer, change);
		/* The program's own page table entries are back before memmon looks. */
		cr_assert(eq(int, p[0] == 0, takes_pages(change, flags, place)));
		if (!p[0]) {
			memset(p, 4, len);
			cr_assert(not(memmon_valid(watch)), "%s was missed", change_names[change]);
			cr_assert(eq(u64, memmon_private_stats()->invalidated[MM_BY_FILES],
				     before + 1));
		}
		cr_assert(zero(int, memmon_unwatch(watch)));
	}
}

static enum mm_reason expected(const struct variant *variant, enum place place, int flags,
			       enum handle handle)
{
	if (flags == MAP_SHARED && (place == DISK || place == OVERLAY))
		return MM_WRITEBACK;
	if (place == OVERLAY)
		return MM_FILE_SYSTEM;
	if (place == DISK && (variant->bypassing || SANITIZED))
		return MM_KERNEL_REFUSED;
	if (flags == MAP_SHARED && place != HUGETLBFS)
		return MM_ACCEPTED;
	return handle == ORPHAN && place != HUGETLBFS ? MM_NO_HANDLE : MM_ACCEPTED;
}

static void check_mapping(const struct variant *variant, const char *folder, int flags,
			  enum handle handle)
{
	enum place place = (enum place)variant->row;
	enum mm_reason reason = expected(variant, place, flags, handle);
	struct scratch file = scratch_create(folder);
	int peer = peer_start(file.fd);
	char *p = scratch_map(&file, LARGE, flags);

	if (handle == NAMED && folder) {
		cr_assert(zero(int, close(file.fd)));
		file.fd = -1;
	} else if (handle == UNLINKED_BUT_OPEN && folder) {
		cr_assert(zero(int, unlink(file.path)));
		file.path[0] = '\0';
	} else if (handle == ORPHAN) {
		scratch_drop(&file);
	}
	cr_assert(eq(u32, decline_reason(p, LARGE), reason), "flags %d, handle %d", flags, handle);
	if (reason == MM_ACCEPTED) {
		check_changes(peer, p + PAGE, LEN, flags, place);
		check_changes(peer, p, LARGE, flags, place);
	}
	scratch_drop(&file);
	cr_assert(zero(int, munmap(p, LARGE) | close(peer)));
}

ParameterizedTestParameters(changes, by_another_process)
{
	for (size_t i = 0; i < MM_COUNT(setups); i++)
		for (size_t place = 0; place < PLACES; place++)
			variant_add(&setups[i], place, place_names[place]);
	return variants_added();
}

ParameterizedTest(struct variant *variant, changes, by_another_process)
{
	const char *folder = scratch_folder((enum place)variant->row);

	begin(variant);
	for (enum handle handle = 0; handle < HANDLES; handle++) {
		check_mapping(variant, folder, MAP_SHARED, handle);
		check_mapping(variant, folder, MAP_PRIVATE, handle);
	}
}

ParameterizedTestParameters(changes, mapped_before_memmon_starts)
{
	for (size_t place = 0; place < PLACES; place++)
		variant_add(NULL, place, place_names[place]);
	return variants_added();
}

/* No hook has seen these mappings, so a name or a descriptor must do, or an alias. */
ParameterizedTest(struct variant *variant, changes, mapped_before_memmon_starts)
{
	enum place place = (enum place)variant->row;
	const char *folder = scratch_folder(place);
	struct scratch files[HANDLES];
	char *mappings[HANDLES];
	int peers[HANDLES], flags[HANDLES] = { MAP_PRIVATE, MAP_PRIVATE, MAP_SHARED };

	for (enum handle i = 0; i < HANDLES; i++) {
		files[i] = scratch_create(folder);
		peers[i] = peer_start(files[i].fd);
	}
	for (enum handle i = 0; i < HANDLES; i++)
		mappings[i] = scratch_map(&files[i], LARGE, flags[i]);
	unlink(files[UNLINKED_BUT_OPEN].path);
	scratch_drop(&files[ORPHAN]);
	begin(&both_kinds[0]);
	for (enum handle i = 0; i < HANDLES; i++) {
		enum mm_reason reason = i == ORPHAN && place == HUGETLBFS
						? MM_NO_HANDLE
						: expected(variant, place, flags[i], i);

		cr_assert(eq(u32, decline_reason(mappings[i], LARGE), reason));
		if (reason == MM_ACCEPTED)
			check_changes(peers[i], mappings[i], LARGE, flags[i], place);
	}
	scratch_drop(&files[NAMED]);
}

/* Newer kernels send no event for a hole in it, and mremap() cannot duplicate huge pages. */
Test(changes, memfd_of_huge_pages)
{
	struct scratch file = { memfd_create("huge", MFD_HUGETLB) };
	int peer;
	char *p;

	scratch_folder(HUGETLBFS);
	cr_assert(zero(int, ftruncate(file.fd, (off_t)LARGE)));
	peer = peer_start(file.fd);
	begin(&both_kinds[0]);
	p = scratch_map(&file, LARGE, MAP_SHARED);
	scratch_drop(&file);
	if (decline_reason(p, LARGE) == MM_FILE_SYSTEM)
		return;
	check_changes(peer, p, LARGE, MAP_SHARED, HUGETLBFS);
}

VARIANTS(changes, one_page_of_many, setups)
ParameterizedTest(struct variant *variant, changes, one_page_of_many)
{
	struct scratch file = scratch_create(NULL);
	const size_t len = 8 * LARGE, offsets[] = { 0, LARGE + PAGE, len - PAGE };
	char *p;

	begin(variant);
	cr_assert(zero(int, ftruncate(file.fd, (off_t)len)));
	p = scratch_map(&file, len, MAP_SHARED);
	for (size_t i = 0; i < MM_COUNT(offsets); i++) {
		struct memmon_watch *watch = client_watch(p, len);

		cr_assert(zero(int, fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					      (off_t)offsets[i], (off_t)PAGE)));
		memset(p, 1, len);
		cr_assert(not(memmon_valid(watch)));
	}
}

VARIANTS(changes, range_across_files, setups)
ParameterizedTest(struct variant *variant, changes, range_across_files)
{
	static const int flags[] = { MAP_SHARED, MAP_PRIVATE, MAP_SHARED, MAP_PRIVATE };
	struct scratch files[MM_COUNT(flags)];
	const size_t len = 2 * MM_COUNT(flags) * PAGE;
	char *area;

	begin(variant);
	area = fresh(len);
	for (size_t i = 0; i < MM_COUNT(flags); i++) {
		char *p = area + 2 * i * PAGE;

		/* A named file gets inotify, and the shared memfds an alias with a gap. */
		files[i] = scratch_create(i == 1 ? "/dev/shm" : NULL);
		cr_assert(eq(ptr, mmap(p, PAGE, RW, flags[i] | MAP_FIXED, files[i].fd, 0), p));
	}
	for (size_t i = 0; i < MM_COUNT(flags); i++) {
		struct memmon_watch *watch = client_watch(memset(area, 1, len), len);

		cr_assert(change_file(files[i].fd, TRUNCATE));
		cr_assert(not(memmon_valid(watch)));
	}
	scratch_drop(&files[1]);
}

Test(changes, a_hit_checks_the_part_that_it_asks_for)
{
	struct scratch file = scratch_create(NULL);
	char *p = scratch_map(&file, LARGE, MAP_SHARED);
	struct memmon_watch *watch;

	begin(&both_kinds[0]);
	watch = client_watch(p + PAGE, LEN);
	cr_assert(zero(int, fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				      (off_t)(3 * PAGE), (off_t)PAGE)));
	cr_assert(memmon_valid_range(watch, p + PAGE, 2 * PAGE));
	cr_assert(memmon_valid_range(watch, p + 4 * PAGE, PAGE));
	cr_assert(not(memmon_valid_range(watch, p + 3 * PAGE - 1, 2)));
}

/* A ring buffer maps one file twice, side by side. */
Test(changes, range_across_two_aliases)
{
	struct scratch file = scratch_create(NULL);
	char *p = fresh(2 * LEN);
	struct memmon_watch *watch;

	begin(&both_kinds[0]);
	for (char *half = p; half < p + 2 * LEN; half += LEN)
		cr_assert(eq(ptr, mmap(half, LEN, RW, MAP_SHARED | MAP_FIXED, file.fd, 0), half));
	watch = client_watch(memset(p + LEN - PAGE, 1, 2 * PAGE), 2 * PAGE);
	cr_assert(zero(int, fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
				      (off_t)PAGE)));
	cr_assert(not(memmon_valid(watch)));
}

Test(changes, other_files_keep_their_watches)
{
	struct scratch changed = scratch_create("/dev/shm"), other = scratch_create(NULL);
	struct memmon_watch *watches[2], *stale;

	begin(&both_kinds[0]);
	stale = client_watch(scratch_map(&changed, LARGE, MAP_PRIVATE), LARGE);
	watches[0] = client_watch(scratch_map(&other, LARGE, MAP_PRIVATE), LARGE);
	watches[1] = client_watch(map_orphan("/dev/shm", LEN, MAP_SHARED), LEN);
	cr_assert(change_file(changed.fd, TRUNCATE));
	scratch_drop(&changed);
	cr_assert(memmon_valid(watches[0]));
	cr_assert(memmon_valid(watches[1]));
	cr_assert(not(memmon_valid(stale)));
}

/* Its name now leads to another file, and that one is not what must be watched. */
Test(changes, file_that_was_replaced)
{
	struct scratch old = scratch_create("/dev/shm"), new = scratch_create("/dev/shm");
	char *p = scratch_map(&old, LARGE, MAP_PRIVATE), decoy[PATH_MAX + 16];
	struct memmon_watch *watch;

	snprintf(decoy, sizeof(decoy), "%s (deleted)", old.path);
	cr_assert(zero(int, rename(new.path, old.path) | rename(old.path, decoy)));
	begin(&both_kinds[0]);
	watch = client_watch(p, LARGE);
	cr_assert(zero(int, unlink(decoy)));
	cr_assert(change_file(old.fd, TRUNCATE));
	cr_assert(not(memmon_valid(watch)));
}

/* The VMA cache still has the first file, with the same bounds. */
Test(changes, file_swapped_past_libc)
{
	struct scratch first = scratch_create(NULL), second = scratch_create(NULL);
	char *p;

	begin(&setups[1]);
	client_check_monitor();
	p = scratch_map(&first, LARGE, MAP_PRIVATE);
	map_inline(p, LARGE, MAP_PRIVATE | MAP_FIXED, second.fd);
	cr_assert(ne(u32, decline_reason(p, LARGE), MM_ACCEPTED));
}

/* libfabric registers first and subscribes afterwards. Here io_uring pins, as verbs would. */
Test(changes, between_pinning_and_watching)
{
	enum { SETUP = 425, REGISTER = 427 };
	struct scratch file = scratch_create(NULL);
	struct iovec buffer = { scratch_map(&file, LEN, MAP_SHARED), LEN };
	uint64_t parameters[15] = { 0 };
	struct memmon_watch *watch;

	begin(&both_kinds[1]);
	if (syscall(REGISTER, syscall(SETUP, 1L, parameters), 0L, &buffer, 1L) ||
	    !proc_number("/proc/self/status", "VmPin"))
		cr_skip("no io_uring here");
	cr_assert(zero(int, memmon_private_watch(client, buffer.iov_base, LEN, MM_PINNED, &watch)));
	cr_assert(change_file(file.fd, TRUNCATE));
	cr_assert(eq(int, memmon_private_watch(client, buffer.iov_base, LEN, MM_PINNED, &watch),
		     -EAGAIN));
}

/* mlockall() populates every mapping that it can access, which must not include an alias. */
Test(changes, hole_and_then_mlockall)
{
	struct scratch file = scratch_create(NULL);
	struct memmon_watch *watch;

	need_no_sanitizer();
	client_open("auto");
	watch = client_watch(scratch_map(&file, LEN, MAP_SHARED), LEN);
	cr_assert(change_file(file.fd, PUNCH));
	if (mlockall(MCL_CURRENT))
		cr_skip("too little memory may be locked here");
	cr_assert(not(memmon_valid(watch)));
}

Test(changes, more_events_than_the_queue_holds)
{
	size_t events = 2 * scratch_number("/proc/sys/fs/inotify/max_queued_events");
	struct scratch files[3];
	struct memmon_watch *watch;
	char *p;

	begin(&both_kinds[0]);
	for (size_t i = 0; i < MM_COUNT(files); i++) {
		files[i] = scratch_create("/dev/shm");
		p = scratch_map(&files[i], LARGE, MAP_PRIVATE);
		cr_assert(zero(int, unlink(files[i].path)));
		watch = client_watch(p, LARGE);
	}
	for (size_t i = 0; i < events; i++)
		cr_assert(eq(long, pwrite(files[i % 2].fd, "", 1, 0), 1));
	cr_assert(change_file(files[2].fd, TRUNCATE));
	cr_assert(not(memmon_valid(watch)));
	client_watch(p, LARGE);
}

static struct {
	struct memmon_watch *_Atomic watch;
	_Atomic bool changed, over;
	_Atomic unsigned long stale_hits;
} race;

static void hit(int signal)
{
	struct memmon_watch *watch = race.watch;
	bool changed = race.changed;

	/* NOLINTNEXTLINE(bugprone-signal-handler): memmon_valid() is async-signal-safe. */
	race.stale_hits += memmon_valid(watch) && changed && watch == race.watch;
}

static void *keep_hitting(void *unused)
{
	while (!race.over)
		hit(0);
	return unused;
}

/* One thread reads the event while the others, and signal handlers in all of them, find none. */
VARIANTS(changes, hits_in_threads_and_handlers, both_kinds)
ParameterizedTest(struct variant *variant, changes, hits_in_threads_and_handlers)
{
	struct scratch file = scratch_create(NULL);
	struct itimerval often = { { 0, 200 }, { 0, 200 } };
	long end = mm_time(CLOCK_MONOTONIC) + RACE_TIME;
	pthread_t threads[2];
	char *p[2];

	begin(variant);
	p[0] = scratch_map(&file, PAGE, MAP_PRIVATE);
	p[1] = scratch_map(&file, PAGE, MAP_SHARED);
	signal(SIGPROF, hit);
	cr_assert(zero(int, setitimer(ITIMER_PROF, &often, NULL)));
	for (size_t i = 0; i < MM_COUNT(threads); i++)
		cr_assert(zero(int, pthread_create(&threads[i], NULL, keep_hitting, NULL)));
	for (size_t round = 0; mm_time(CLOCK_MONOTONIC) < end; round++) {
		struct memmon_watch *watch;

		if (memmon_watch(client, memset(p[round % 2], 1, PAGE), PAGE, &watch))
			continue;
		race.changed = false;
		race.watch = watch;
		cr_assert(change_file(file.fd, TRUNCATE));
		race.changed = true;
		hit(0);
	}
	race.over = true;
	for (size_t i = 0; i < MM_COUNT(threads); i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
	cr_assert(zero(int, setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL)));
	cr_assert(gt(u64, memmon_private_stats()->invalidated[MM_BY_FILES], 0));
	cr_assert(zero(ulong, race.stale_hits));
}
