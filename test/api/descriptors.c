// SPDX-License-Identifier: BSD-2-Clause
/* A program that closes memmon's descriptors. */
#include <fcntl.h>
#include <sys/epoll.h>

#include "client.h"

static const struct variant sources[] = {
	{ "userfaultfd", .bypassing = true },
	{ "memhooks,userfaultfd", .bypassing = true },
	{ "auto", .bypassing = true },
};

static int open_nothing(void)
{
	return 0;
}

static int open_epoll(void)
{
	return epoll_create1(0);
}

static int open_file(void)
{
	return open("/dev/zero", O_RDONLY);
}

VARIANTS(descriptors, every_descriptor_is_closed, sources)
ParameterizedTest(struct variant *variant, descriptors, every_descriptor_is_closed)
{
	static int (*const reuses[])(void) = { open_nothing, open_epoll, open_file,
					       open_userfaultfd };

	client_open_as(variant);
	for (size_t i = 0; i < MM_COUNT(reuses); i++) {
		char *p = fresh(LEN), *split = fresh(4 * LEN);
		struct memmon_watch *watch = client_watch(p, LEN);
		int reused[4], highest = 0;

		client_watch(split + LEN, LEN);
		for (int fd = 3; fd < 1024; fd++)
			highest = close(fd) ? highest : fd;
		for (size_t j = 0; j < MM_COUNT(reused); j++)
			reused[j] = reuses[i]();
		/* That was userfaultfd's number, which a program gets only with many files open. */
		cr_assert(gt(int, highest, 100));
		if (reused[0])
			reused[0] = dup2(reused[0], highest);
		discard_inline(p, LEN);
		/* Behind a reused number, an event can be a moment late: see reader.c. */
		usleep(20000);
		cr_assert(not(memmon_valid(watch)));
		cr_assert(ne(ptr, mremap(split, 4 * LEN, 64 * LEN, MREMAP_MAYMOVE), MAP_FAILED));
		client_check_kernel();
		client_check_inline(p, LEN);
		for (size_t j = 0; j < MM_COUNT(reused); j++)
			cr_assert(eq(int, fcntl(reused[j], F_GETFD), 0));
	}
}
