// SPDX-License-Identifier: BSD-2-Clause
#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "memory.h"
#include "source/userfaultfd/uffd_abi.h"

#define PROCMAP_QUERY_REQUEST 0xc0686611
#define SET_MDWE 65

size_t count_entries(const char *folder)
{
	DIR *dir = opendir(folder);
	size_t count = 0;

	cr_assert(ne(ptr, dir, NULL));
	for (const struct dirent *entry; (entry = readdir(dir));)
		count += entry->d_name[0] != '.';
	closedir(dir);
	return count;
}

size_t count_mappings(void)
{
	int fd = open("/proc/self/maps", O_RDONLY);
	size_t count = 0;
	char text[4096];

	cr_assert(ge(int, fd, 0));
	for (ssize_t len; (len = read(fd, text, sizeof(text))) > 0;)
		while (len--)
			count += text[len] == '\n';
	close(fd);
	return count;
}

bool has_vm_flag(const void *addr, const char *flag)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	bool inside = false, found = false;
	char line[512], *end;

	cr_assert(ne(ptr, smaps, NULL));
	while (!found && fgets(line, sizeof(line), smaps)) {
		uintptr_t start = strtoul(line, &end, 16);

		if (*end == '-')
			inside = !addr || (start <= (uintptr_t)addr &&
					   (uintptr_t)addr < strtoul(end + 1, NULL, 16));
		else if (inside && !strncmp(line, "VmFlags:", 8))
			found = strstr(line + 8, flag);
	}
	fclose(smaps);
	return found;
}

bool has_thread(const char *name)
{
	DIR *tasks = opendir("/proc/self/task");
	bool found = false;

	cr_assert(ne(ptr, tasks, NULL));
	for (const struct dirent *task; !found && (task = readdir(tasks));) {
		char text[300];
		FILE *comm;

		snprintf(text, sizeof(text), "/proc/self/task/%s/comm", task->d_name);
		comm = fopen(text, "r");
		found = comm && fgets(text, sizeof(text), comm) &&
			!strncmp(text, name, strlen(name));
		if (comm)
			fclose(comm);
	}
	closedir(tasks);
	return found;
}

size_t proc_number(const char *path, const char *field)
{
	FILE *file = fopen(path, "r");
	char line[256];

	cr_assert(ne(ptr, file, NULL));
	do
		cr_assert(ne(ptr, fgets(line, sizeof(line), file), NULL));
	while (strncmp(line, field, strlen(field)) != 0 || line[strlen(field)] != ':');
	fclose(file);
	return strtoul(line + strlen(field) + 1, NULL, 10);
}

/* Returns the descriptor, or -1. UFFD_USER_MODE_ONLY is an unknown flag before Linux 5.11. */
static int try_userfaultfd(struct uffdio_api *api)
{
	int fd = (int)syscall(SYS_userfaultfd, MM_UFFD_USER_MODE_ONLY);

	if (fd < 0 && errno == EINVAL)
		fd = (int)syscall(SYS_userfaultfd, 0);
	*api = (struct uffdio_api){ .api = UFFD_API };
	if (fd >= 0)
		cr_assert(zero(int, ioctl(fd, UFFDIO_API, api)));
	return fd;
}

static bool has_userfaultfd_feature(uint64_t feature)
{
	struct uffdio_api api;
	int fd = try_userfaultfd(&api);

	if (fd >= 0)
		close(fd);
	return api.features & feature;
}

int open_userfaultfd(void)
{
	struct uffdio_api api;
	int fd = try_userfaultfd(&api);

	cr_assert(ge(int, fd, 0), "userfaultfd: %s", strerror(errno));
	return fd;
}

int wait_for(pid_t child)
{
	int status;

	cr_assert(gt(int, child, 0), "fork: %s", strerror(errno));
	cr_assert(eq(int, waitpid(child, &status, 0), child));
	return status;
}

void need_hooks(void)
{
	if (!WITH_HOOKS)
		cr_skip("built without hooks");
}

void need_userfaultfd(void)
{
	if (!has_userfaultfd_feature(UFFD_FEATURE_PAGEFAULT_FLAG_WP))
		cr_skip("no userfaultfd with write-protect mode here");
}

void need_userfaultfd_on_shared(void)
{
	if (!has_userfaultfd_feature(MM_UFFD_WP_HUGETLBFS_SHMEM))
		cr_skip("no userfaultfd for shared and hugetlb pages here (Linux 5.19)");
}

void need_no_sanitizer(void)
{
	if (SANITIZED)
		cr_skip("a sanitizer's runtime would interfere");
}

void need_threads_after_fork(void)
{
#ifdef __SANITIZE_THREAD__
	cr_skip("ThreadSanitizer allows no thread after a fork");
#endif
}

/* Answers one system call and one ioctl request with a seccomp action. */
static void answer(unsigned int number, unsigned int request, unsigned int action)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, number, 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ioctl, 0, 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ, request, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, action),
	};
	struct sock_fprog filter = { MM_COUNT(steps), steps };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		cr_skip("no seccomp here");
}

static void forbid(unsigned int number, unsigned int request, unsigned int error)
{
	answer(number, request, SECCOMP_RET_ERRNO | error);
}

void kill_on_call(unsigned int number)
{
	answer(number, 0, SECCOMP_RET_KILL_PROCESS);
}

void forbid_userfaultfd(void)
{
	forbid(SYS_userfaultfd, MM_USERFAULTFD_IOC_NEW, EPERM);
}

void forbid_io_uring(void)
{
	const unsigned int io_uring_setup = 425;

	forbid(io_uring_setup, 0, EPERM);
}

void forbid_pread(void)
{
	forbid(SYS_pread64, 0, EIO);
}

void forbid_procmap_query(void)
{
	forbid(~0U, PROCMAP_QUERY_REQUEST, ENOTTY);
}

void forbid_uffd_unregister(void)
{
	forbid(~0U, UFFDIO_UNREGISTER, EPERM);
}

void forbid_writable_code(void)
{
	if (prctl(SET_MDWE, 1, 0, 0, 0))
		cr_skip("no PR_SET_MDWE here (Linux 6.3)");
}

static int real_stderr;

void capture_stderr(void)
{
	int fd = memfd_create("stderr", 0);

	real_stderr = dup(STDERR_FILENO);
	cr_assert(eq(int, dup2(fd, STDERR_FILENO), STDERR_FILENO));
	cr_assert(zero(int, close(fd)));
}

const char *captured_stderr(void)
{
	static char text[1 << 16];
	ssize_t len = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);

	cr_assert(ge(long, len, 0));
	cr_assert(eq(int, dup2(real_stderr, STDERR_FILENO), STDERR_FILENO));
	text[len] = '\0';
	return text;
}
