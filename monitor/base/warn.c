// SPDX-License-Identifier: BSD-2-Clause
/* The few messages that a user must see without asking for a log. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "record.h"
#include "sys.h"

#define FULL_PIPE_SECONDS 2

/* The launchers of MPI come before the batch system, whose value they may have inherited. */
static bool first_on_node(void)
{
	static const char *const names[] = {
		"OMPI_COMM_WORLD_LOCAL_RANK",
		"MPI_LOCALRANKID",
		"MV2_COMM_WORLD_LOCAL_RANK",
		"PALS_LOCAL_RANKID",
		"PMI_LOCAL_RANK",
		"FLUX_TASK_LOCAL_ID",
		"LOCAL_RANK",
		"SLURM_LOCALID",
	};

	for (size_t i = 0; i < MM_COUNT(names); i++) {
		const char *rank = getenv(names[i]);

		if (rank && *rank)
			return strtol(rank, NULL, 10) == 0;
	}
	return true;
}

static int write_all(int fd, const char *bytes, size_t len)
{
	while (len) {
		struct pollfd room = { .fd = fd, .events = POLLOUT };
		long ret = mm_syscall(SYS_ppoll, &room, 1,
				      (&(struct timespec){ .tv_sec = FULL_PIPE_SECONDS }));

		if (!ret)
			return -ETIMEDOUT;
		ret = mm_syscall(SYS_write, fd, bytes, len);
		if (ret <= 0)
			return ret ? (int)ret : -EIO;
		bytes += ret;
		len -= (size_t)ret;
	}
	return 0;
}

int memmon_private_write(int fd, const void *bytes, size_t len)
{
	sigset_t raised, before, pending;
	int saved_errno = errno, ret, signal;

	sigemptyset(&raised);
	sigaddset(&raised, SIGPIPE);
	sigaddset(&raised, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &raised, &before);
	sigpending(&pending);
	ret = write_all(fd, bytes, len);
	signal = ret == -EPIPE ? SIGPIPE : ret == -EFBIG ? SIGXFSZ : 0;
	/* The signal of the failed write is taken, unless the program had one pending already. */
	if (signal && !sigismember(&pending, signal)) {
		sigemptyset(&raised);
		sigaddset(&raised, signal);
		sigtimedwait(&raised, NULL, &(struct timespec){ 0 });
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = saved_errno;
	return ret;
}

void memmon_private_warn(const char *format, ...)
{
	char text[600], line[sizeof(text) + 16];
	va_list args;

	if (!first_on_node())
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (char *c = text; *c; c++)
		if ((unsigned char)*c < ' ')
			*c = '?';
	snprintf(line, sizeof(line), "memmon: %s\n", text);
	memmon_private_write(STDERR_FILENO, line, strlen(line));
}
