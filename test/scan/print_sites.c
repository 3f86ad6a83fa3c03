// SPDX-License-Identifier: BSD-2-Clause
/*
 * Prints what the code scan finds in each file, for compare.py and for people:
 *
 *	file PATH
 *	site ADDRESS NUMBER FUNCTION_START FUNCTION_END
 *	end RESULT CODE_BYTES MICROSECONDS
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "patch/patch.h"

static bool print_site(const struct mm_syscall_site *site, void *arg)
{
	printf("site %" PRIxPTR " %ld %" PRIxPTR " %" PRIxPTR "\n", site->address, site->number,
	       site->function.start, site->function.end);
	return true;
}

static long cpu_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv)
{
	struct mm_scan *scan = mm_scan_create();

	for (int i = 1; i < argc; i++) {
		int fd = open(argv[i], O_RDONLY | O_CLOEXEC), ret;
		long time, size;

		printf("file %s\n", argv[i]);
		time = cpu_microseconds();
		size = mm_scan_open(scan, fd);
		ret = size < 0 ? (int)size : mm_scan_run(scan, NULL, print_site, NULL);
		time = cpu_microseconds() - time;
		printf("end %d %ld %ld\n", ret, size, time);
		close(fd);
	}
	mm_scan_destroy(scan);
	return 0;
}
