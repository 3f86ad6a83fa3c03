// SPDX-License-Identifier: BSD-2-Clause
/* What a key allows, and the registrations that the cache leaves to verbs; on the stand-in. */
#include "strict.h"

#define NOCACHE (1ULL << 60)

static struct mm_loopback loopback;

static const uint64_t accesses[] = {
	FI_SEND,	 FI_RECV,    FI_READ, FI_WRITE, FI_REMOTE_READ, FI_REMOTE_READ | FI_RECV,
	FI_REMOTE_WRITE, ALL_ACCESS,
};

static void begin(void)
{
	standin_be_strict(SIZE_MAX / 2);
	domain_open(&loopback);
}

static uint64_t key_for(const void *p, uint64_t access)
{
	return close_mr(open_mr(&loopback, p, LEN, access));
}

static void check_rights(uint64_t key, uint64_t access)
{
	unsigned int has = standin_region(key)->access, asked = rights_of(access);

	cr_assert(eq(uint, has & asked, asked));
	if (asked & REMOTE_RIGHTS)
		cr_assert(eq(uint, has & REMOTE_RIGHTS, asked & REMOTE_RIGHTS));
}

Test(keys, remote_rights_are_exact_whatever_was_cached)
{
	begin();
	for (size_t i = 0; i < MM_COUNT(accesses) * MM_COUNT(accesses); i++) {
		uint64_t first = accesses[i / MM_COUNT(accesses)];
		uint64_t second = accesses[i % MM_COUNT(accesses)];
		char *p = fresh(LEN);
		uint64_t older = key_for(p, first), key = key_for(p, second);

		check_rights(key, second);
		check_rights(key_for(p, first), first);
		key_for(p, second);
		cr_assert(eq(u32, standin_registrations(), (uint32_t)key));
		if (!(rights_of(second) & REMOTE_RIGHTS))
			cr_assert(eq(u64, key, older));
	}
}

Test(keys, a_buffer_is_received_and_sent_with_one_registration)
{
	char *received = fresh(LEN), *sent = fresh(LEN);

	begin();
	key_for(received, FI_READ);
	key_for(received, FI_REMOTE_READ);
	key_for(sent, FI_REMOTE_READ);
	key_for(sent, FI_READ);
	cr_assert(eq(u32, standin_registrations(), 2));
}

Test(keys, iwarp_reads_into_a_key_for_remote_writes_only)
{
	struct mm_loopback iwarp = { 0 };
	char *p = fresh(LEN);
	uint64_t sent;

	begin();
	loopback.info->ep_attr->protocol = FI_PROTO_IWARP;
	cr_assert(zero(int, fi_domain(loopback.fabric, loopback.info, &iwarp.domain, NULL)));
	sent = close_mr(open_mr(&iwarp, p, LEN, FI_REMOTE_READ));
	cr_assert(eq(u64, close_mr(open_mr(&iwarp, p, LEN, FI_RECV)), sent));
	cr_assert(ne(u64, close_mr(open_mr(&iwarp, p, LEN, FI_READ)), sent));
}

Test(keys, read_only_memory_is_cached_for_reading)
{
	static const char table[1 << 20] = { 1 };
	struct fid_mr *mr;
	uint64_t key;

	begin();
	key = key_for(table, FI_REMOTE_READ);
	cr_assert(eq(uint, standin_region(key)->access, IBV_ACCESS_REMOTE_READ));
	cr_assert(eq(u64, key_for(table, FI_REMOTE_READ), key));
	cr_assert(eq(u64, key_for(table, FI_SEND), key));
	cr_assert(eq(int, fi_mr_reg(loopback.domain, table, LEN, FI_RECV, 0, 0, 0, &mr, NULL),
		     -FI_EFAULT));
}

Test(keys, each_registration_keeps_its_context)
{
	struct fid_mr *mrs[3];
	char *p = fresh(LEN);

	begin();
	for (size_t i = 0; i < MM_COUNT(mrs); i++)
		cr_assert(zero(int, fi_mr_reg(loopback.domain, p, LEN, ALL_ACCESS, 0, 0, 0, &mrs[i],
					      i == 1 ? NULL : &mrs[i])));
	for (size_t i = 0; i < MM_COUNT(mrs); i++) {
		cr_assert(eq(ptr, mrs[i]->fid.context, i == 1 ? NULL : &mrs[i]));
		cr_assert(eq(int, fi_mr_enable(mrs[i]), -FI_ENOSYS));
		cr_assert(eq(u64, close_mr(mrs[i]), 1));
	}
}

Test(keys, a_pools_registration_is_not_cached)
{
	char *p = fresh(LEN);
	struct fid_mr *mr;
	uint64_t key;

	begin();
	key_for(p, FI_RECV);
	cr_assert(zero(int, fi_mr_reg(loopback.domain, p, LEN, FI_RECV, 0, 0, NOCACHE, &mr, NULL)));
	key = close_mr(mr);
	cr_assert(eq(uint, standin_region(key)->access, IBV_ACCESS_LOCAL_WRITE));
	cr_assert(not(is_registered(key)));
}

Test(keys, iface_means_nothing_without_fi_hmem)
{
	struct iovec iov = { fresh(LEN), LEN };
	struct {
		struct fi_mr_attr attr;
		uint64_t newer_members[8];
	} padded = { { &iov, 1, ALL_ACCESS, .iface = FI_HMEM_CUDA } };
	struct fid_mr *mr;

	begin();
	cr_assert(zero(int, fi_mr_regattr(loopback.domain, &padded.attr, 0, &mr)));
	cr_assert(eq(u64, close_mr(mr), key_for(iov.iov_base, ALL_ACCESS)));
}

Test(keys, the_setting_leaves_verbs_its_cache)
{
	char *p = fresh(LEN);

	setenv("FI_MEMMON_CACHE", "provider", 1);
	begin();
	cr_assert(eq(u64, key_for(p, FI_REMOTE_READ), key_for(p, FI_REMOTE_WRITE)));
	domain_check_monitor(&loopback);
}
