// SPDX-License-Identifier: BSD-2-Clause
#include "scratch.h"

#include <linux/capability.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define MOUNTS "/dev/shm"

void own_mounts(void)
{
	static bool done;

	if (!done && (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
		      mount("scratch", MOUNTS, "tmpfs", 0, NULL)))
		cr_skip("no mount namespace here");
	done = true;
}

const char *mount_scratch(const char *type, const char *options)
{
	static char folders[4][32];
	static size_t count;
	char *folder = strcpy(folders[count++], MOUNTS "/XXXXXX");

	own_mounts();
	cr_assert(ne(ptr, mkdtemp(folder), NULL));
	if (mount("scratch", folder, type, 0, options))
		cr_skip("no %s here", type);
	return folder;
}

static const char *mount_overlay(void)
{
	own_mounts();
	cr_assert(zero(int, mkdir(MOUNTS "/lower", 0755) | mkdir(MOUNTS "/upper", 0755) |
				    mkdir(MOUNTS "/work", 0755)));
	return mount_scratch("overlay", "lowerdir=" MOUNTS "/lower,upperdir=" MOUNTS
					"/upper,workdir=" MOUNTS "/work");
}

const char *scratch_folder(enum place place)
{
	enum { XFS = 0x58465342 };
	struct statfs about;

	switch (place) {
	case TMPFS:
		return "/dev/shm";
	case DISK:
		if (statfs("/var/tmp", &about) ||
		    (about.f_type != EXT4_SUPER_MAGIC && about.f_type != XFS))
			cr_skip("no ext4 or XFS in /var/tmp");
		return "/var/tmp";
	case OVERLAY:
		return mount_overlay();
	case HUGETLBFS:
		if (proc_number("/proc/meminfo", "HugePages_Free") < 4)
			cr_skip("no free huge pages here");
		return mount_scratch("hugetlbfs", NULL);
	default:
		return NULL;
	}
}

struct scratch scratch_create(const char *folder)
{
	struct scratch file = { 0 };

	if (folder)
		snprintf(file.path, sizeof(file.path), "%s/memmon-test-XXXXXX", folder);
	file.fd = folder ? mkstemp(file.path) : memfd_create("scratch", 0);
	cr_assert(ge(int, file.fd, 0));
	cr_assert(zero(int, ftruncate(file.fd, (off_t)LARGE)));
	return file;
}

char *scratch_map(const struct scratch *file, size_t len, int flags)
{
	char *p = mmap(NULL, len, RW, flags, file->fd, 0);

	cr_assert(ne(ptr, p, MAP_FAILED));
	return memset(p, 1, len);
}

void scratch_drop(struct scratch *file)
{
	if (file->path[0])
		cr_assert(zero(int, unlink(file->path)));
	if (file->fd >= 0)
		cr_assert(zero(int, close(file->fd)));
	*file = (struct scratch){ -1 };
}

char *map_orphan(const char *folder, size_t len, int flags)
{
	struct scratch file = scratch_create(folder);
	char *p = scratch_map(&file, len, flags);

	scratch_drop(&file);
	return p;
}

void drop_privileges(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = { 0 };

	cr_assert(zero(long, syscall(SYS_capset, &header, none)));
}

static bool change_by_mapping(int fd, enum change change)
{
	char *p = mmap(NULL, LARGE, RW, MAP_SHARED, fd, 0);

	if (p == MAP_FAILED)
		return false;
	if (change == STORE)
		memset(p, 2, LARGE);
	return (change == STORE || !madvise(p, LARGE, MADV_REMOVE)) && !munmap(p, LARGE);
}

bool change_file(int fd, enum change change)
{
	char path[32];

	switch (change) {
	case PUNCH:
		return !fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)LARGE);
	case TRUNCATE:
		return !ftruncate(fd, 0) && !ftruncate(fd, (off_t)LARGE);
	case OPEN_TRUNCATING:
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		return !close(open(path, O_RDWR | O_TRUNC)) && !ftruncate(fd, (off_t)LARGE);
	default:
		return change_by_mapping(fd, change);
	}
}

int peer_start(int fd)
{
	int ends[2];
	char change;
	pid_t peer;

	cr_assert(zero(int, socketpair(AF_UNIX, SOCK_STREAM, 0, ends)));
	peer = fork();
	cr_assert(ge(int, peer, 0));
	close(ends[!!peer]);
	if (peer)
		return ends[0];
	while (read(ends[1], &change, 1) == 1 && change_file(fd, (enum change)change) &&
	       write(ends[1], "", 1) == 1)
		;
	_exit(0);
}

void peer_change(int peer, enum change change)
{
	char byte = (char)change;

	cr_assert(eq(long, write(peer, &byte, 1), 1));
	cr_assert(eq(long, read(peer, &byte, 1), 1));
}

enum mm_reason decline_reason(const void *addr, size_t len)
{
	const struct mm_stats *stats = memmon_private_stats();
	uint64_t before[MM_REASONS];
	enum mm_reason reason;

	for (reason = 0; reason < MM_REASONS; reason++)
		before[reason] = stats->declined[reason];
	if (!client_refusal(addr, len))
		return MM_ACCEPTED;
	for (reason = 0; stats->declined[reason] == before[reason]; reason++)
		cr_assert(lt(uint, reason + 1, MM_REASONS), "the decline was not counted");
	return reason;
}

size_t scratch_number(const char *path)
{
	FILE *file = fopen(path, "r");
	char text[32] = "";

	cr_assert(ne(ptr, file, NULL));
	cr_assert(ne(ptr, fgets(text, sizeof(text), file), NULL));
	fclose(file);
	return strtoul(text, NULL, 10);
}
