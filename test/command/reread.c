// SPDX-License-Identifier: BSD-2-Clause
/*
 * Over real verbs: caches a buffer, replaces its pages by a call that libfabric's default monitor
 * misses, and reads it by RDMA. Prints "right", "stale" or "uncached". With an argument, it
 * then waits for a signal.
 */
#include <rdma/fabric.h>
#include <sys/mman.h>

#include "need.h"
#include "trial.h"

#define LEN (64 * 1024UL)

static void *map(void *where)
{
	return mmap(where, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv)
{
	struct fi_info *hints = mm_loopback_hints(FI_EP_MSG);
	struct mm_loopback loopback;
	void *buffer = map(NULL);
	int cached, right;

	NEED(hints && buffer != MAP_FAILED);
	hints->addr_format = FI_SOCKADDR_IN;
	NEED(!mm_loopback_open_domain(&loopback, hints) && !mm_loopback_connect(&loopback));
	NEED(mm_loopback_reads_current(&loopback, buffer, LEN) == 1);
	cached = mm_loopback_cached(&loopback, buffer, LEN, 200);
	NEED(!syscall(SYS_munmap, buffer, LEN) && map(buffer) == buffer);
	right = mm_loopback_reads_current(&loopback, buffer, LEN);
	NEED(cached >= 0 && right >= 0);
	puts(!right ? "stale" : cached ? "right" : "uncached");
	fflush(stdout);
	return argc > 1 ? pause() : 0;
}
