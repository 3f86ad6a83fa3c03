// SPDX-License-Identifier: BSD-2-Clause
/* What is the program's own: the loader's locks, its descriptors and file locks, and its end. */
#include <link.h>
#include <semaphore.h>
#include <signal.h>

#include "kinds.h"
#include "patchers.h"

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .no_query = true },
	{ "auto", .bypassing = true },
	{ "userfaultfd" },
};

static char initialised[1 << 20] = { 1 };
static sem_t held;

static int hold_for_ever(struct dl_phdr_info *object, size_t size, void *unused)
{
	sem_post(&held);
	while (pause())
		continue;
	return 1;
}

static void *walk(void *unused)
{
	dl_iterate_phdr(hold_for_ever, NULL);
	return unused;
}

/* As a profiler's signal handler, or a thread that is in dlopen() when another forks. */
static void hold_loader_lock(void)
{
	pthread_t thread;

	/* A sanitizer's runtime takes the lock itself. */
	need_no_sanitizer();
	cr_assert(zero(int, sem_init(&held, 0, 0)));
	cr_assert(zero(int, pthread_create(&thread, NULL, walk, NULL)));
	sem_wait(&held);
}

static void miss_in_each_kind(const void *unused)
{
	int fd = memfd_create("data", 0);

	cr_assert(zero(int, ftruncate(fd, (off_t)LEN)));
	client_check_monitor();
	client_refusal(initialised + LEN, LEN);
	client_refusal(stdout, 1);
	client_refusal(mmap(NULL, LEN, RW, MAP_PRIVATE, fd, 0), LEN);
	client_refusal(mmap(NULL, LEN, PROT_NONE, PRIVATE, -1, 0), LEN);
}

VARIANTS(loader, its_lock_is_never_taken, setups)
ParameterizedTest(struct variant *variant, loader, its_lock_is_never_taken)
{
	variant_apply(variant);
	hold_loader_lock();
	setenv("FI_MEMMON_CUDA", "on", 1);
	client_open(variant->sources);
	miss_in_each_kind(NULL);
	cr_assert(zero(int, cases_fork(miss_in_each_kind, NULL)));
}

Test(loader, nor_after_another_patcher_has_come)
{
	open_plain();
	load_ucx(false);
	hold_loader_lock();
	miss_in_each_kind(NULL);
	cr_assert(eq(u32, kind(), MM_PLAIN));
}

Test(loader, nor_for_the_background_scan)
{
	open_plain();
	load(LIBRARY("large"));
	hold_loader_lock();
	await_scan();
	cr_assert(eq(u32, kind(), MM_PLAIN));
}

static long count_reads(void)
{
	int fd = open("/proc/thread-self/io", O_RDONLY);
	char text[256] = "";

	if (fd < 0)
		cr_skip("no I/O accounting here");
	cr_assert(gt(long, read(fd, text, sizeof(text) - 1), 0));
	close(fd);
	return strtol(strstr(text, "syscr:") + strlen("syscr:"), NULL, 10);
}

/* Reading /proc/self/maps takes milliseconds among many mappings. */
Test(loader, a_miss_after_dlopen_reads_no_maps)
{
	char *p = fresh(LEN);
	long before, idle;

	open_plain();
	client_watch(fresh(LEN), LEN);
	dlclose(load(LIBRARY("harmless")));
	idle = count_reads();
	before = count_reads();
	idle = before - idle;
	client_watch(p, LEN);
	cr_assert(eq(long, count_reads() - before, idle));
}

static int lock_file(const char *path)
{
	int fd = open(path, O_RDONLY);

	cr_assert(zero(int, fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK })), "%s", path);
	return fd;
}

/* Closing any descriptor of a file drops the process's POSIX locks on it. */
Test(descriptors, locks_on_code_are_kept)
{
	int fds[4];
	Dl_info libc;

	need_plain_program();
	load(LIBRARY("harmless"));
	load(LIBRARY("large"));
	cr_assert(dladdr(libc_code("munmap"), &libc));
	fds[0] = lock_file(LIBRARY("harmless"));
	fds[1] = lock_file(LIBRARY("large"));
	fds[2] = lock_file(libc.dli_fname);
	fds[3] = lock_file("/proc/self/exe");
	client_open("auto");
	await_scan();
	for (size_t i = 0; i < MM_COUNT(fds); i++) {
		struct flock lock = { .l_type = F_WRLCK };

		cr_assert(zero(int, fcntl(fds[i], F_OFD_GETLK, &lock)));
		cr_assert(eq(int, lock.l_type, F_RDLCK), "file %zu", i);
	}
}

/* As a daemon does. */
Test(descriptors, reused_during_the_background_scan)
{
	int fds[16];

	need_plain_program();
	load(LIBRARY("large-discarder"));
	client_open("auto");
	do {
		for (int fd = 3; fd < 64; fd++)
			close(fd);
		for (size_t i = 0; i < MM_COUNT(fds); i++)
			fds[i] = open(LIBRARY("harmless"), O_RDONLY);
		usleep(1000);
		for (size_t i = 0; i < MM_COUNT(fds); i++)
			cr_assert(zero(long, lseek(fds[i], 0, SEEK_CUR)));
	} while (has_thread("memmon-scan") || kind() == MM_SCANNING);
	check_bypassing("liblarge-discarder.so", "inline madvise");
}

static _Atomic int callbacks;
static int output[2];

static void count_callback(void *context, const void *addr, size_t len)
{
	callbacks++;
}

static void *open_and_watch(void *p)
{
	struct memmon_attr attr = { .size = sizeof(attr), .stale = count_callback };

	cr_assert(zero(int, memmon_open(&attr, &client)));
	client_refusal(p, LEN);
	return NULL;
}

static void *work_on(void *unused)
{
	usleep(300000);
	await_scan();
	return unused;
}

static void need_a_usual_thread(void)
{
	volatile char frame[1536 << 10];
	sigset_t blocked;

	for (size_t at = sizeof(frame); at; at -= 1024)
		frame[at - 1] = 0;
	pthread_sigmask(SIG_SETMASK, NULL, &blocked);
	if (sigismember(&blocked, SIGTERM) || frame[1023])
		_exit(1);
}

/* The text is written only by exit(), which needs the program's descriptors for that. */
static void end_main_thread(const void *worker)
{
	pthread_t thread;

	fputs("end", fdopen(output[1], "w"));
	atexit(need_a_usual_thread);
	open_and_watch(fresh(LEN));
	if (worker)
		cr_assert(zero(int, pthread_create(&thread, NULL, work_on, NULL)));
	pthread_exit(NULL);
}

static void check_process_ends(bool with_worker)
{
	char text[8] = "";

	/* A sanitizer has a thread of its own, or cannot read /proc then. */
	need_no_sanitizer();
	cr_assert(zero(int, pipe(output)));
	cr_assert(zero(int, cases_fork(end_main_thread, with_worker ? text : NULL)));
	close(output[1]);
	cr_assert(eq(long, read(output[0], text, sizeof(text)), 3));
}

VARIANTS(end, with_the_main_thread, both_kinds)
ParameterizedTest(struct variant *variant, end, with_the_main_thread)
{
	need_userfaultfd();
	variant_apply(variant);
	check_process_ends(false);
}

VARIANTS(end, with_a_later_thread, both_kinds)
ParameterizedTest(struct variant *variant, end, with_a_later_thread)
{
	need_userfaultfd();
	variant_apply(variant);
	check_process_ends(true);
}

Test(end, during_the_background_scan)
{
	load(LIBRARY("large"));
	check_process_ends(false);
}

static struct memmon_watch *kept;

static void *watch_and_end(void *p)
{
	open_and_watch(p);
	kept = client_watch(p, LEN);
	return NULL;
}

VARIANTS(end, of_a_task_keeps_its_watches, both_kinds)
ParameterizedTest(struct variant *variant, end, of_a_task_keeps_its_watches)
{
	pthread_t thread;

	need_userfaultfd();
	variant_apply(variant);
	cr_assert(zero(int, pthread_create(&thread, NULL, watch_and_end, fresh(LEN))));
	cr_assert(zero(int, pthread_join(thread, NULL)));
	usleep(300000);
	cr_assert(eq(int, memmon_valid(kept), 1));
}

VARIANTS(end, of_one_thread_leaves_the_others_served, both_kinds)
ParameterizedTest(struct variant *variant, end, of_one_thread_leaves_the_others_served)
{
	char *p = fresh(LEN);
	pthread_t thread;

	need_userfaultfd();
	variant_apply(variant);
	cr_assert(zero(int, pthread_create(&thread, NULL, open_and_watch, p)));
	cr_assert(zero(int, pthread_join(thread, NULL)));
	usleep(300000);
	client_watch(p, LEN);
	(variant->bypassing ? discard_inline : replace)(p, LEN);
	while (!callbacks)
		usleep(1000);
}
