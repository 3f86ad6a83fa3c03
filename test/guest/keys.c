// SPDX-License-Identifier: BSD-2-Clause
/* What a peer can do with a cached key, and what stays pinned; over real verbs. */
#include <linux/capability.h>
#include <memmon.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <sys/resource.h>

#include "domain.h"
#include "process.h"

#define MIB (1UL << 20)

static struct mm_loopback loopback;

static uint64_t key_for(const void *p, uint64_t access)
{
	struct fid_mr *mr;
	uint64_t key;

	cr_assert(zero(int, fi_mr_reg(loopback.domain, p, LEN, access, 0, 0, 0, &mr, NULL)));
	key = fi_mr_key(mr);
	cr_assert(zero(int, fi_close(&mr->fid)));
	return key;
}

static bool completes(void)
{
	struct fi_cq_entry entry;
	ssize_t count;

	while ((count = fi_cq_read(loopback.cq, &entry, 1)) == -FI_EAGAIN)
		sched_yield();
	return count == 1;
}

/* A refusal breaks the connection. */
static bool peer_writes(void *p, uint64_t key)
{
	cr_assert(zero(long, fi_write(loopback.reader, loopback.sink, PAGE,
				      fi_mr_desc(loopback.sink_mr), 0, (uintptr_t)p, key, NULL)));
	return completes();
}

static bool peer_reads(const void *p, uint64_t key)
{
	memset(loopback.sink, 0xee, PAGE);
	cr_assert(zero(long, fi_read(loopback.reader, loopback.sink, PAGE,
				     fi_mr_desc(loopback.sink_mr), 0, (uintptr_t)p, key, NULL)));
	return completes() && !memcmp(loopback.sink, p, PAGE);
}

Test(keys, one_for_reads_takes_no_write)
{
	char *p = fresh(LEN);

	domain_open(&loopback);
	cr_assert(peer_writes(p, key_for(p, FI_REMOTE_READ | FI_REMOTE_WRITE)));
	cr_assert(peer_reads(p, key_for(p, FI_REMOTE_READ)));
	cr_assert(not(peer_writes(p, key_for(p, FI_REMOTE_READ))));
}

Test(keys, a_flushed_one_takes_no_write)
{
	char *p = fresh(LEN);
	uint64_t key;

	domain_open(&loopback);
	key = key_for(p, FI_REMOTE_WRITE);
	cr_assert(peer_writes(p, key));
	cr_assert(zero(int, memmon_flush(p, LEN)));
	cr_assert(not(peer_writes(p, key)));
}

/* The pin was for reading, and of pages that had never been written. */
Test(keys, read_only_memory_stays_right_when_it_is_written_later)
{
	char *p = mmap(NULL, LEN, PROT_READ, PRIVATE, -1, 0);
	uint64_t key;

	domain_open(&loopback);
	key = key_for(p, FI_REMOTE_READ);
	cr_assert(eq(u64, key_for(p, FI_REMOTE_READ), key));
	cr_assert(peer_reads(p, key));
	cr_assert(zero(int, mprotect(p, LEN, RW)));
	memset(p, 7, LEN);
	cr_assert(peer_reads(p, key_for(p, FI_REMOTE_READ)));
}

Test(keys, another_domains_cache_gives_up_its_locked_memory)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct capabilities[2];
	static struct mm_loopback domains[2];

	cr_assert(zero(long, syscall(SYS_capget, &header, capabilities)));
	capabilities[0].effective &= ~(1U << CAP_IPC_LOCK);
	cr_assert(zero(long, syscall(SYS_capset, &header, capabilities)));
	cr_assert(zero(int, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 3 * MIB, 3 * MIB })));
	for (size_t i = 0; i < 2; i++)
		domain_open_unconnected(&domains[i]);
	for (size_t i = 0; i < 4; i++) {
		domain_key(&domains[i % 2], fresh(2 * MIB), 2 * MIB);
		cr_assert(eq(sz, proc_number("/proc/self/status", "VmPin"), 2048));
	}
}
