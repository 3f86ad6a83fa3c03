// SPDX-License-Identifier: BSD-2-Clause
#include "output.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FULL_PIPE_SECONDS 2

static int write_all(int fd, const char *bytes, size_t len)
{
	while (len) {
		struct pollfd room = { .fd = fd, .events = POLLOUT };
		struct timespec timeout = { .tv_sec = FULL_PIPE_SECONDS };
		/* Unlike ppoll() and write(), syscall() is no cancellation point. */
		long ret = syscall(SYS_ppoll, &room, 1, &timeout, NULL, 0);

		if (!ret)
			return -ETIMEDOUT;
		ret = syscall(SYS_write, fd, bytes, len);
		if (ret <= 0)
			return ret ? -errno : -EIO;
		bytes += ret;
		len -= (size_t)ret;
	}
	return 0;
}

int mm_write(int fd, const void *bytes, size_t len)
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

size_t mm_utf8_length(const char *string, size_t max)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)string;
	size_t len = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & (0x7fU >> len);

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || len > max)
		return 0;
	for (size_t i = 1; i < len; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	if (code < smallest[len] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return len;
}

void mm_make_plain(char *text)
{
	unsigned char *c = (unsigned char *)text, *end = c + strlen(text);

	for (size_t len; c < end; c += len) {
		len = mm_utf8_length((char *)c, (size_t)(end - c));
		/* Terminals also obey the controls from U+0080 to U+009F. */
		if (!len || c[0] < ' ' || c[0] == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0)) {
			*c = '?';
			len = 1;
		}
	}
}
