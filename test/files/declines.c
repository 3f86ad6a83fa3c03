// SPDX-License-Identifier: BSD-2-Clause
/* What cannot be watched is declined with a reason of its own, and what FI_MEMMON_FILES changes. */
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "scratch.h"

static const struct variant setups[] = {
	{ "auto" },
	{ "auto", .no_query = true },
};

static void begin(const struct variant *variant, const char *files)
{
	if (files)
		setenv("FI_MEMMON_FILES", files, 1);
	drop_privileges();
	client_open_as(variant);
}

/* Shows /dev/shm through FUSE, until the case ends. */
static const char *mount_fuse(void)
{
	const char *folder = mount_scratch("tmpfs", NULL);
	struct statfs about = { 0 };
	pid_t server = fork();

	if (!server) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execlp("bindfs", "bindfs", "-f", "/dev/shm", folder, NULL);
		_exit(1);
	}
	while (!statfs(folder, &about) && about.f_type == TMPFS_MAGIC) {
		if (waitpid(server, NULL, WNOHANG))
			cr_skip("no bindfs or no FUSE here");
		usleep(1000);
	}
	return folder;
}

static char *map_socket(void)
{
	char *p = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, socket(AF_INET, SOCK_STREAM, 0), 0);

	cr_assert(ne(ptr, p, MAP_FAILED));
	return p;
}

VARIANTS(declines, fuse, setups)
ParameterizedTest(struct variant *variant, declines, fuse)
{
	const char *folder = mount_fuse();

	begin(variant, NULL);
	for (int i = 0; i < 2; i++) {
		int flags = i ? MAP_SHARED : MAP_PRIVATE;
		enum mm_reason reason = i ? MM_WRITEBACK : MM_FILE_SYSTEM;
		struct scratch file = scratch_create(folder);
		char *p = scratch_map(&file, LARGE, flags);

		cr_assert(eq(u32, decline_reason(p, LEN), reason));
		cr_assert(eq(u32, decline_reason(p, LARGE), reason));
		cr_assert(eq(u32, decline_reason(map_orphan(folder, LEN, flags), LEN), reason));
	}
	cr_assert(
		eq(u32, decline_reason(map_orphan("/dev/shm", LEN, MAP_SHARED), LEN), MM_ACCEPTED));
}

/* A container's /dev is a tmpfs like any other. */
VARIANTS(declines, device_in_tmpfs, setups)
ParameterizedTest(struct variant *variant, declines, device_in_tmpfs)
{
	struct scratch device;

	own_mounts();
	if (mknod("/dev/shm/device", S_IFCHR | 0600, makedev(1, 5)))
		cr_skip("only root can make a device");
	device.fd = open("/dev/shm/device", O_RDWR);
	begin(variant, NULL);
	cr_assert(eq(u32, decline_reason(scratch_map(&device, LEN, MAP_PRIVATE), LEN), MM_DEVICE));
}

VARIANTS(declines, not_a_file, setups)
ParameterizedTest(struct variant *variant, declines, not_a_file)
{
	char *p = map_socket();

	begin(variant, NULL);
	cr_assert(eq(u32, decline_reason(p, PAGE), MM_DEVICE));
}

VARIANTS(declines, no_handle, setups)
ParameterizedTest(struct variant *variant, declines, no_handle)
{
	char *p = map_orphan("/dev/shm", LEN, MAP_PRIVATE);

	begin(variant, NULL);
	cr_assert(eq(u32, decline_reason(p, LEN), MM_NO_HANDLE));
	cr_assert(eq(int, client_refusal(p, LEN), ENOTSUP));
}

Test(declines, setting_on_caches_everything)
{
	char *orphan = map_orphan("/dev/shm", LEN, MAP_PRIVATE), *device = map_socket();
	struct scratch file = scratch_create(NULL);
	struct memmon_watch *watch;

	need_hooks();
	begin(&(struct variant){ "memhooks" }, "on");
	cr_assert(eq(u32, decline_reason(orphan, LEN), MM_ACCEPTED));
	cr_assert(eq(u32, decline_reason(device, PAGE), MM_ACCEPTED));
	/* And what can be watched still is. */
	watch = client_watch(scratch_map(&file, LEN, MAP_SHARED), LEN);
	cr_assert(change_file(file.fd, PUNCH));
	cr_assert(not(memmon_valid(watch)));
}

/* On a disk, the device's writes to a page that stays pinned would not survive writeback. */
Test(declines, setting_on_leaves_out_shared_mappings_of_a_disk)
{
	char *p = map_orphan(scratch_folder(DISK), LEN, MAP_SHARED);

	need_hooks();
	begin(&(struct variant){ "memhooks" }, "on");
	cr_assert(eq(u32, decline_reason(p, LEN), MM_WRITEBACK));
}

Test(declines, setting_on_still_watches_the_rest_of_a_range)
{
	char *orphan = map_orphan("/dev/shm", 2 * LEN, MAP_PRIVATE);
	struct scratch file = scratch_create(NULL);
	struct memmon_watch *watch;

	need_hooks();
	cr_assert(eq(ptr, mmap(orphan + LEN, LEN, RW, MAP_SHARED | MAP_FIXED, file.fd, 0),
		     orphan + LEN));
	begin(&(struct variant){ "memhooks" }, "on");
	watch = client_watch(memset(orphan, 1, 2 * LEN), 2 * LEN);
	cr_assert(memmon_valid(watch));
	cr_assert(change_file(file.fd, PUNCH));
	cr_assert(not(memmon_valid(watch)));
}

/* A hidden /proc/self/pagemap leaves the buffer no alias. */
Test(declines, small_buffer_without_an_alias_takes_the_open_descriptor)
{
	struct scratch file = scratch_create(mount_scratch("tmpfs", NULL));
	char *p = scratch_map(&file, LEN, MAP_SHARED);
	struct memmon_watch *watch;

	cr_assert(zero(int, unlink(file.path)));
	cr_assert(zero(int, mount("/dev/null", "/proc/self/pagemap", "none", MS_BIND, NULL)));
	begin(&setups[0], NULL);
	watch = client_watch(p, LEN);
	cr_assert(memmon_valid(watch));
	cr_assert(change_file(file.fd, TRUNCATE));
	cr_assert(not(memmon_valid(watch)));
}

static void *watch_after_main_thread(void *buffer)
{
	char first;
	int maps;

	for (ssize_t len = 1; len > 0; close(maps)) {
		maps = open("/proc/self/maps", O_RDONLY);
		len = read(maps, &first, 1);
	}
	_exit(!client_refusal(fresh(LEN), LEN) && client_refusal(buffer, LEN) ? 0 : 1);
}

/* /proc/self/maps is empty from then on, which must not make a file look like private memory. */
VARIANTS(declines, file_after_the_main_thread_has_ended, setups)
ParameterizedTest(struct variant *variant, declines, file_after_the_main_thread_has_ended)
{
	char *p = map_orphan("/dev/shm", LEN, MAP_PRIVATE);
	pthread_t thread;
	pid_t child;

	need_hooks();
	need_no_sanitizer();
	child = fork();
	if (!child) {
		begin(variant, NULL);
		if (pthread_create(&thread, NULL, watch_after_main_thread, p))
			_exit(2);
		syscall(SYS_exit, 0);
	}
	cr_assert(zero(int, wait_for(child)));
}

Test(declines, setting_off_caches_no_file)
{
	size_t descriptors;

	begin(&setups[0], "off");
	client_check_monitor();
	cr_assert(eq(u32, decline_reason(map_orphan(NULL, LEN, MAP_SHARED), LEN), MM_FILE_BACKED));
	descriptors = count_entries("/proc/self/fd");
	cr_assert(eq(u32, decline_reason(map_orphan("/dev/shm", LARGE, MAP_PRIVATE), LARGE),
		     MM_FILE_BACKED));
	cr_assert(eq(sz, count_entries("/proc/self/fd"), descriptors));
}
