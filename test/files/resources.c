// SPDX-License-Identifier: BSD-2-Clause
/* What the files source takes from the process and from its user, and what it leaves alone. */
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include <sys/vfs.h>
#include <sys/wait.h>

#include "scratch.h"

/* The kernel's defaults, and memmon's share of them. */
#define INSTANCES 128
#define WATCHES 8192
#define SHARE 4

#define RANKS 256
#define SEGMENT (65 * PAGE)
#define STRIDE 37
#define MAX_FD 64

static const struct shape {
	size_t pages;
	int flags;
} shapes[] = { { 16, MAP_SHARED }, { 128, MAP_SHARED }, { 16, MAP_PRIVATE } };

static void begin(const struct variant *variant)
{
	need_hooks();
	drop_privileges();
	client_open_as(variant);
}

static struct memmon_watch *watch_shape(const struct scratch *file, const struct shape *shape)
{
	return client_watch(scratch_map(file, shape->pages * PAGE, shape->flags),
			    shape->pages * PAGE);
}

static __attribute__((format(printf, 2, 3))) void write_setting(const char *path,
								const char *format, ...)
{
	int fd = open(path, O_WRONLY), written;
	va_list args;

	va_start(args, format);
	written = vdprintf(fd, format, args);
	va_end(args);
	if (written < 0)
		cr_skip("no user namespace here");
	close(fd);
}

/* Namespaces in which the case alone uses inotify and abstract sockets, under these limits. */
static void become_own_user(unsigned int instances, unsigned int watches)
{
	unsigned int uid = geteuid(), gid = getegid();

#ifdef __SANITIZE_THREAD__
	cr_skip("ThreadSanitizer has a thread, which rules out a user namespace");
#endif
	if (unshare(CLONE_NEWUSER | CLONE_NEWNET))
		cr_skip("no user namespace here");
	write_setting("/proc/self/uid_map", "0 %u 1", uid);
	write_setting("/proc/self/setgroups", "deny");
	write_setting("/proc/self/gid_map", "0 %u 1", gid);
	write_setting("/proc/sys/user/max_inotify_instances", "%u", instances);
	write_setting("/proc/sys/user/max_inotify_watches", "%u", watches);
}

static size_t free_instances(void)
{
	int fds[INSTANCES];
	size_t count = 0;

	while (count < INSTANCES && (fds[count] = inotify_init()) >= 0)
		count++;
	for (size_t i = 0; i < count; i++)
		close(fds[i]);
	return count;
}

static uint64_t used_blocks(const char *folder)
{
	struct statfs about;

	cr_assert(zero(int, statfs(folder, &about)));
	return about.f_blocks - about.f_bfree;
}

VARIANTS(resources, deleted_file_ends_with_its_mapping, both_kinds)
ParameterizedTest(struct variant *variant, resources, deleted_file_ends_with_its_mapping)
{
	const char *folder = mount_scratch("tmpfs", NULL);

	if (variant->bypassing)
		need_userfaultfd_on_shared();
	begin(variant);
	for (size_t i = 0; i < 2 * MM_COUNT(shapes); i++) {
		size_t len = shapes[i / 2].pages * PAGE;
		struct scratch file = scratch_create(folder);
		char *p = scratch_map(&file, len, shapes[i / 2].flags);

		/* Without its name, a shared mapping gets an alias. */
		cr_assert(zero(int, unlink(file.path)));
		if (i % 2)
			client_watch(p, len);
		cr_assert(zero(int, close(file.fd)));
		cr_assert(gt(u64, used_blocks(folder), 0));
		if (variant->bypassing)
			cr_assert(zero(long, syscall_inline(SYS_munmap, p, len, 0)));
		else
			cr_assert(zero(int, munmap(p, len)));
		/* Only an inline call leaves the rest to another thread. */
		for (int tries = 0; variant->bypassing && tries < 5000 && used_blocks(folder);
		     tries++)
			usleep(1000);
		cr_assert(zero(u64, used_blocks(folder)));
	}
}

static void expect_lock(const void *file)
{
	struct flock lock = { F_WRLCK };

	cr_assert(zero(int, fcntl(((const struct scratch *)file)->fd, F_GETLK, &lock)));
	cr_assert(eq(int, lock.l_type, F_WRLCK));
}

Test(resources, posix_locks_stay)
{
	struct scratch file = scratch_create("/dev/shm");

	cr_assert(zero(int, lockf(file.fd, F_LOCK, 0)));
	begin(&both_kinds[0]);
	for (size_t i = 0; i < MM_COUNT(shapes); i++)
		watch_shape(&file, &shapes[i]);
	cr_assert(zero(int, unlink(file.path)));
	for (size_t i = 0; i < MM_COUNT(shapes); i++)
		watch_shape(&file, &shapes[i]);
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(zero(int, cases_fork(expect_lock, &file)));
}

static const char *const tenants[] = { "nothing", "pipe", "inotify", "epoll" };

ParameterizedTestParameters(resources, descriptors_are_taken_over)
{
	for (size_t i = 0; i < MM_COUNT(tenants); i++)
		variant_add(&both_kinds[0], i, tenants[i]);
	return variants_added();
}

/* The program closes every descriptor, and gives each number to something that is idle. */
ParameterizedTest(struct variant *variant, resources, descriptors_are_taken_over)
{
	struct scratch file = scratch_create("/dev/shm");
	struct memmon_watch *watches[MM_COUNT(shapes)];
	int ends[2], tenant, queued = 0;

	cr_assert(zero(int, pipe(ends) | unlink(file.path)));
	tenant = (int[]){ -1, ends[0], inotify_init(), epoll_create1(0) }[variant->row];
	begin(variant);
	for (size_t i = 0; i < MM_COUNT(shapes); i++)
		watches[i] = watch_shape(&file, &shapes[i]);
	for (int fd = ends[1] + 3; fd < MAX_FD; fd++)
		if (dup2(tenant, fd) < 0)
			close(fd);
	for (int round = 0; round < 2; round++) {
		cr_assert(change_file(file.fd, TRUNCATE));
		for (size_t i = 0; i < MM_COUNT(shapes); i++) {
			cr_assert(not(memmon_valid(watches[i])));
			watches[i] = watch_shape(&file, &shapes[i]);
		}
	}
	cr_assert(zero(int, memmon_close(client)));
	for (int fd = ends[1] + 3; tenant >= 0 && fd < MAX_FD; fd++)
		cr_assert(ge(int, fcntl(fd, F_GETFD), 0));
	ioctl(tenant, FIONREAD, &queued);
	cr_assert(zero(int, queued));
}

static struct scratch inherited;

static void check_shapes(const void *unused)
{
	for (size_t i = 0; i < MM_COUNT(shapes); i++) {
		struct memmon_watch *watch = watch_shape(&inherited, &shapes[i]);

		cr_assert(change_file(inherited.fd, TRUNCATE));
		cr_assert(not(memmon_valid(watch)));
	}
}

/* Without fork handlers the parent's watches stay live, and the child must not take its events. */
Test(resources, child_has_its_own)
{
	struct memmon_watch *watches[MM_COUNT(shapes)];
	pid_t child;

	need_no_sanitizer();
	inherited = scratch_create("/dev/shm");
	cr_assert(zero(int, unlink(inherited.path)));
	need_userfaultfd_on_shared();
	begin(&both_kinds[1]);
	check_shapes(NULL);
	cr_assert(zero(int, cases_fork(check_shapes, NULL)));
	for (size_t i = 0; i < MM_COUNT(shapes); i++)
		watches[i] = watch_shape(&inherited, &shapes[i]);
	child = (pid_t)syscall_inline(SYS_clone, (void *)SIGCHLD, 0, 0);
	if (!child) {
		check_shapes(NULL);
		_exit(0);
	}
	cr_assert(zero(int, wait_for(child)));
	for (size_t i = 0; i < MM_COUNT(shapes); i++)
		cr_assert(not(memmon_valid(watches[i])));
}

Test(resources, alias_leaves_holes_alone)
{
	char *p, *hole;

	/* A sanitizer's runtime maps memory of its own, into any hole. */
	need_no_sanitizer();
	begin(&both_kinds[0]);
	p = map_orphan(NULL, LEN, MAP_SHARED);
	client_watch(p, PAGE);
	hole = fresh(LARGE);
	cr_assert(zero(int, munmap(hole, LARGE)));
	for (int i = 0; i < 100; i++)
		client_watch(p, LEN);
	cr_assert(zero(int, mm_map_hole(hole, LARGE)));
}

Test(resources, nothing_is_left_after_the_last_client)
{
	struct scratch file = scratch_create(NULL);
	size_t descriptors, mappings;

	begin(&both_kinds[0]);
	client_check_monitor();
	cr_assert(zero(int, memmon_close(client)));
	descriptors = count_entries("/proc/self/fd");
	client_open("auto");
	for (size_t i = 0; i < MM_COUNT(shapes); i++)
		watch_shape(&file, &shapes[i]);
	mappings = count_mappings();
	cr_assert(zero(int, memmon_close(client)));
	cr_assert(eq(sz, count_entries("/proc/self/fd"), descriptors));
	cr_assert(lt(sz, count_mappings(), mappings));
}

Test(resources, aliases_have_a_limit)
{
	size_t limit = scratch_number("/proc/sys/vm/max_map_count") / 16, mappings;
	struct memmon_watch *last = NULL;
	char *p;

	/* A sanitizer maps memory of its own meanwhile. */
	need_no_sanitizer();
	if (limit > 20000)
		cr_skip("vm.max_map_count is too high to reach");
	p = map_orphan(NULL, PAGE, MAP_SHARED);
	begin(&both_kinds[0]);
	mappings = count_mappings();
	for (size_t i = 0; i < limit; i++)
		last = client_watch(p, PAGE);
	cr_assert(eq(u32, decline_reason(p, PAGE), MM_FILE_LIMIT));
	cr_assert(lt(sz, count_mappings(), mappings + limit + 64));
	cr_assert(zero(int, memmon_unwatch(last)));
	cr_assert(eq(u32, decline_reason(p, PAGE), MM_ACCEPTED));
}

Test(resources, instance_only_where_it_helps)
{
	struct scratch file = scratch_create(NULL);
	char *private;

	become_own_user(INSTANCES, WATCHES);
	begin(&both_kinds[0]);
	client_check_monitor();
	private = scratch_map(&file, LARGE, MAP_PRIVATE);
	scratch_map(&file, LARGE, MAP_SHARED);
	client_watch(map_orphan("/dev/shm", LEN, MAP_SHARED), LEN);
	cr_assert(eq(sz, free_instances(), INSTANCES));
	client_watch(private, LEN);
	cr_assert(eq(sz, free_instances(), INSTANCES - 1));
}

Test(resources, last_instance_is_left)
{
	struct scratch file = scratch_create(NULL);

	become_own_user(SHARE, WATCHES);
	for (int i = 1; i < SHARE; i++)
		cr_assert(ge(int, inotify_init(), 0));
	begin(&both_kinds[0]);
	cr_assert(
		eq(u32, decline_reason(scratch_map(&file, LEN, MAP_PRIVATE), LEN), MM_FILE_LIMIT));
	cr_assert(eq(sz, free_instances(), 1));
	client_watch(scratch_map(&file, LARGE, MAP_SHARED), LARGE);
}

Test(resources, the_oldest_file_makes_room)
{
	struct memmon_watch *watches[WATCHES / INSTANCES + 1];
	struct scratch files[MM_COUNT(watches)];

	become_own_user(INSTANCES, WATCHES);
	begin(&both_kinds[0]);
	for (size_t i = 0; i < MM_COUNT(files); i++) {
		files[i] = scratch_create(NULL);
		watches[i] = client_watch(scratch_map(&files[i], PAGE, MAP_PRIVATE), PAGE);
	}
	cr_assert(not(memmon_valid(watches[0])));
	for (size_t i = 1; i < MM_COUNT(watches); i++) {
		cr_assert(memmon_valid(watches[i]));
		cr_assert(change_file(files[i].fd, TRUNCATE));
		cr_assert(not(memmon_valid(watches[i])));
	}
}

/* Shared by the ranks of a job and their launcher, who alone keeps the descriptors. */
static struct job {
	_Atomic size_t ready, watches, descriptors;
	int segments[RANKS], go[2];
} * job;

static size_t count_inotify_watches(void)
{
	size_t count = 0;
	char text[256];

	for (int fd = 0; fd < RANKS + MAX_FD; fd++) {
		FILE *info;

		snprintf(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
		info = fopen(text, "r");
		while (info && fgets(text, sizeof(text), info))
			count += !strncmp(text, "inotify wd:", strlen("inotify wd:"));
		if (info)
			fclose(info);
	}
	return count;
}

/* Maps every segment. Watches the whole of its own, and a page of some others. */
static void run_rank(size_t rank)
{
	static struct memmon_watch *watches[RANKS];
	size_t before = count_entries("/proc/self/fd") - RANKS, first = rank % STRIDE;
	char byte;

	for (size_t i = 0; i < RANKS; i++) {
		char *p = mmap(NULL, SEGMENT, RW, MAP_SHARED, job->segments[i], 0);

		cr_assert(zero(int, close(job->segments[i])));
		if (i % STRIDE == first)
			watches[i] = client_watch(memset(p, 0, i == rank ? SEGMENT : PAGE),
						  i == rank ? SEGMENT : PAGE);
	}
	for (size_t i = first; i < RANKS; i += STRIDE)
		cr_assert(memmon_valid(watches[i]));
	job->descriptors += count_entries("/proc/self/fd") - before;
	job->watches += count_inotify_watches();
	job->ready++;
	close(job->go[1]);
	cr_assert(zero(long, read(job->go[0], &byte, 1)));
	for (size_t i = first; i < RANKS; i += STRIDE)
		cr_assert(eq(int, memmon_valid(watches[i]), i % 2));
	_exit(0);
}

Test(resources, every_rank_of_a_full_node_hits)
{
	pid_t ranks[RANKS];

	need_no_sanitizer();
	own_mounts();
	become_own_user(INSTANCES, WATCHES);
	job = mmap(NULL, sizeof(*job), RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i < RANKS; i++) {
		struct scratch file = scratch_create("/dev/shm");

		/* A name leads to inotify, as long as there is an instance. */
		if (i % 4 > 1)
			cr_assert(zero(int, unlink(file.path)));
		job->segments[i] = file.fd;
	}
	cr_assert(zero(int, pipe(job->go)));
	begin(&both_kinds[0]);
	for (size_t i = 0; i < RANKS; i++) {
		ranks[i] = fork();
		if (!ranks[i]) {
			client_check_monitor();
			run_rank(i);
		}
	}
	while (job->ready < RANKS) {
		cr_assert(zero(int, waitpid(-1, NULL, WNOHANG)), "a rank has ended early");
		usleep(10000);
	}
	printf("# %d ranks hold %zu instances, %zu watches and %zu descriptors\n", RANKS,
	       INSTANCES - free_instances(), job->watches, job->descriptors);
	cr_assert(ge(sz, free_instances(), INSTANCES - INSTANCES / SHARE));
	cr_assert(le(sz, job->watches, WATCHES / SHARE));
	cr_assert(le(sz, job->descriptors, 3 * RANKS));
	for (size_t i = 0; i < RANKS; i += 2)
		cr_assert(change_file(job->segments[i], PUNCH));
	close(job->go[1]);
	for (size_t i = 0; i < RANKS; i++)
		cr_assert(zero(int, wait_for(ranks[i])));
	cr_assert(eq(sz, free_instances(), INSTANCES));
}
