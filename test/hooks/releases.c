// SPDX-License-Identifier: BSD-2-Clause
/* With hooks alone, every release that goes through libc is seen, from wherever it is made. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/time.h>

#include "client.h"

ParameterizedTestParameters(releases, is_seen)
{
	for (size_t i = 0; mm_releases[i].name; i++)
		if (!mm_releases[i].bypasses && !strstr(mm_releases[i].name, "file-"))
			variant_add(NULL, i, mm_releases[i].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, releases, is_seen)
{
	const struct mm_release *release = &mm_releases[variant->row];
	static struct mm_buffer buffer;
	struct memmon_watch *watch;

	if (!strcmp(release->name, "free"))
		need_no_sanitizer();
	/* For System V segments. */
	setenv("FI_MEMMON_FILES", "on", 1);
	client_open("memhooks");
	client_check_monitor();
	run_step(release->make, &buffer);
	watch = client_watch(buffer.addr, buffer.len);
	run_step(release->replace, &buffer);
	cr_assert(not(memmon_valid(watch)));
}

Test(releases, unknown_advice_counts_as_a_release)
{
	char *p = fresh(LEN);
	struct memmon_watch *watch;

	client_open("memhooks");
	watch = client_watch(p, LEN);
	madvise(p, LEN, 77);
	cr_assert(not(memmon_valid(watch)));
}

Test(releases, harmless_calls_keep_the_watch)
{
	static const int advice[] = { MADV_NORMAL,   MADV_WILLNEED, MADV_DONTFORK,
				      MADV_DONTDUMP, MADV_HUGEPAGE, MADV_DOFORK };
	char *p = fresh(3 * LEN);
	struct memmon_watch *watch;

	client_open("memhooks");
	watch = client_watch(p + LEN, LEN);
	for (size_t i = 0; i < MM_COUNT(advice); i++)
		madvise(p, 3 * LEN, advice[i]);
	cr_assert(eq(ptr, mremap(p, 3 * LEN, 2 * LEN, 0), p));
	cr_assert(zero(int, munmap(p, LEN)));
	cr_assert(ne(ptr, mmap(p + LEN, LEN, RW, PRIVATE, -1, 0), p + LEN));
	cr_assert(zero(int, mprotect(p + LEN, LEN, PROT_READ)));
	cr_assert(zero(int, posix_madvise(p + LEN, LEN, POSIX_MADV_DONTNEED)));
	cr_assert(memmon_valid(watch));
}

Test(releases, detach_spares_other_shared_memory)
{
	int id = shmget(IPC_PRIVATE, LEN, 0600);
	struct memmon_watch *watch;
	char *segment;

	if (id < 0)
		cr_skip("no System V memory here");
	client_open("memhooks");
	segment = shmat(id, NULL, 0);
	shmctl(id, IPC_RMID, NULL);
	watch = client_watch(mmap(NULL, LEN, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
			     LEN);
	cr_assert(zero(int, shmdt(segment)));
	cr_assert(memmon_valid(watch));
}

static char *page;
static _Atomic unsigned int discards;

static void discard_page(int signal)
{
	madvise(page, PAGE, MADV_DONTNEED);
	discards++;
}

/* The handler often interrupts the holder of the table's lock. */
Test(releases, from_a_signal_handler)
{
	const struct itimerval often = { { 0, 200 }, { 0, 200 } };

	client_open("memhooks");
	page = fresh(PAGE);
	cr_assert(zero(
		int, sigaction(SIGALRM, &(struct sigaction){ .sa_handler = discard_page }, NULL)));
	cr_assert(zero(int, setitimer(ITIMER_REAL, &often, NULL)));
	while (discards < 1000) {
		struct memmon_watch *watch, *other;
		unsigned int before;

		if (memmon_watch(client, page, PAGE, &watch))
			continue;
		before = discards;
		if (!memmon_watch(client, page, 1, &other))
			memmon_unwatch(other);
		if (discards != before)
			cr_assert(not(memmon_valid(watch)));
		memmon_unwatch(watch);
	}
	cr_assert(zero(int, setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL)));
}

static void discard_late(void *p)
{
	madvise(p, PAGE, MADV_DONTNEED);
}

static void *leave_key(void *p)
{
	pthread_key_t key;

	cr_assert(zero(int, pthread_key_create(&key, discard_late)));
	cr_assert(zero(int, pthread_setspecific(key, p)));
	return NULL;
}

Test(releases, from_a_dying_thread)
{
	struct memmon_watch *watch;
	pthread_t thread;

	client_open("memhooks");
	page = fresh(PAGE);
	watch = client_watch(page, PAGE);
	cr_assert(zero(int, pthread_create(&thread, NULL, leave_key, page)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
	cr_assert(not(memmon_valid(watch)));
}
