// SPDX-License-Identifier: BSD-2-Clause
/* The cache stays correct, and in use, in a process that it shares with others. */
#include <dlfcn.h>
#include <stdlib.h>

#include "domain.h"
#include "patchers.h"
#include "process.h"

static struct mm_loopback loopback;

/*
 * "d" opens the domain, "u" loads UCX, "o" and "x" load and unload Open MPI's patcher, and "-"
 * forbids userfaultfd.
 */
static const char *const orders[] = { "duox", "uodx", "-duox", "-odx", "-ud" };

ParameterizedTestParameters(company, patchers)
{
	for (size_t i = 0; i < MM_COUNT(orders); i++) {
		variant_add(&both_kinds[0], i, orders[i]);
		/* A bypassing process without userfaultfd caches nothing. */
		if (orders[i][0] != '-')
			variant_add(&both_kinds[1], i, orders[i]);
	}
	return variants_added();
}

ParameterizedTest(struct variant *variant, company, patchers)
{
	variant_apply(variant);
	for (const char *step = orders[variant->row]; *step; step++) {
		char *p = loopback.domain ? domain_cached_buffer(&loopback) : NULL;

		if (*step == '-') {
			need_hooks();
			need_no_sanitizer();
			forbid_userfaultfd();
		} else if (*step == 'd') {
			domain_open(&loopback);
		} else if (*step == 'u') {
			load_ucx(false);
		} else {
			(*step == 'o' ? load_opal : unload_opal)();
		}
		if (p) {
			replace(p, LEN);
			cr_assert(domain_is_current(&loopback, p, LEN));
		}
		check_patchers_events();
	}
	domain_check_monitor(&loopback);
}

VARIANTS(company, no_writable_code, both_kinds)
ParameterizedTest(struct variant *variant, company, no_writable_code)
{
	variant_apply(variant);
	need_userfaultfd();
	forbid_writable_code();
	domain_open(&loopback);
	domain_check_monitor(&loopback);
}

VARIANTS(company, unprivileged, both_kinds)
ParameterizedTest(struct variant *variant, company, unprivileged)
{
	const char *folder = getenv("FI_PROVIDER_PATH");
	char *p;

	variant_apply(variant);
	/* The other user may have no access to the build folder, and cannot use root's devices. */
	cr_assert(ne(ptr, folder, NULL));
	cr_assert(zero(int, chdir(folder)));
	cr_assert(ne(ptr, dlopen("./libmemmon-fi.so", RTLD_NOW), NULL));
	setenv("FI_PROVIDER_PATH", ".", 1);
	if (!getuid() && (setgid(65534) || setuid(65534)))
		cr_skip("no other user here");
	domain_open(&loopback);
	p = domain_cached_buffer(&loopback);
	(variant->bypassing ? discard_inline : replace)(p, LEN);
	cr_assert(domain_is_current(&loopback, p, LEN));
}

/* Whichever domain asks first, and however often, the other's old registration stays dead. */
VARIANTS(company, two_domains_hold_one_range, both_kinds)
ParameterizedTest(struct variant *variant, company, two_domains_hold_one_range)
{
	static struct mm_loopback other;
	char *p;

	variant_apply(variant);
	domain_open(&loopback);
	domain_open(&other);
	p = domain_cached_buffer(&loopback);
	for (int round = 0; round < 6; round++) {
		cr_assert(domain_caches(&other, p, LEN, CACHE_TIMEOUT_MS));
		cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
		replace(p, LEN);
		for (int again = 0; again <= round; again++)
			domain_key(&other, p, LEN);
		cr_assert(domain_is_current(&loopback, p, LEN));
		cr_assert(domain_is_current(&other, p, LEN));
	}
}

VARIANTS(company, domains_come_and_go, both_kinds)
ParameterizedTest(struct variant *variant, company, domains_come_and_go)
{
	char *p = fresh(LEN);

	variant_apply(variant);
	for (int round = 0; round < 5; round++) {
		domain_open(&loopback);
		cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
		replace(p, LEN);
		if (round % 2)
			cr_assert(domain_is_current(&loopback, p, LEN));
		mm_loopback_close(&loopback);
	}
}

/* Verbs marks registered pages MADV_DONTFORK, which splits their mapping while they are cached. */
VARIANTS(company, fork_safety_lets_a_cached_buffer_move, both_kinds)
ParameterizedTest(struct variant *variant, company, fork_safety_lets_a_cached_buffer_move)
{
	char *p = fresh(4 * LEN);

	variant_apply(variant);
	need_hooks();
	setenv("RDMAV_FORK_SAFE", "1", 1);
	domain_open(&loopback);
	cr_assert(domain_caches(&loopback, p + LEN, LEN, CACHE_TIMEOUT_MS));
	cr_assert(ne(ptr, mremap(p, 4 * LEN, 8 * LEN, MREMAP_MAYMOVE), MAP_FAILED));
	cr_assert(eq(ptr, mmap(p, 4 * LEN, RW, PRIVATE | MAP_FIXED, -1, 0), p));
	cr_assert(domain_is_current(&loopback, p + LEN, LEN));
	variant_check_kind(variant);
}

/* libibverbs applies the advice only for a page's first registration, and the stale one counts. */
static void check_dontfork_after_reuse(void)
{
	char *p = fresh(LEN);

	domain_open(&loopback);
	for (int round = 0; round < 4; round++) {
		cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
		cr_assert(has_vm_flag(p, "dc"));
		cr_assert(has_vm_flag(p + LEN - 1, "dc"));
		replace(p, LEN);
	}
}

VARIANTS(company, fork_safety_covers_a_reused_address, both_kinds)
ParameterizedTest(struct variant *variant, company, fork_safety_covers_a_reused_address)
{
	variant_apply(variant);
	setenv("RDMAV_FORK_SAFE", "1", 1);
	check_dontfork_after_reuse();
}

/* As UCX and efa do. */
VARIANTS(company, fork_safety_turned_on_by_a_call, both_kinds)
ParameterizedTest(struct variant *variant, company, fork_safety_turned_on_by_a_call)
{
	int (*fork_init)(void) = dlsym(RTLD_DEFAULT, "ibv_fork_init");
	char *p = fresh(4 * LEN);

	variant_apply(variant);
	need_hooks();
	cr_assert(ne(ptr, fork_init, NULL));
	cr_assert(zero(int, fork_init()));
	check_dontfork_after_reuse();
	cr_assert(domain_caches(&loopback, p + LEN, LEN, CACHE_TIMEOUT_MS));
	cr_assert(ne(ptr, mremap(p, 4 * LEN, 8 * LEN, MREMAP_MAYMOVE), MAP_FAILED));
}

/* Nobody would take the advice back, and a child would lose the buffer. */
VARIANTS(company, no_dontfork_without_fork_safety, both_kinds)
ParameterizedTest(struct variant *variant, company, no_dontfork_without_fork_safety)
{
	char *own = fresh(LEN);

	variant_apply(variant);
	if (getenv("RDMAV_FORK_SAFE"))
		cr_skip("verbs' fork safety gives the same advice");
	domain_open(&loopback);
	cr_assert(zero(int, madvise(own, LEN, MADV_DONTFORK)));
	cr_assert(domain_caches(&loopback, own, LEN, CACHE_TIMEOUT_MS));
	/* libibverbs has read the variable already. */
	setenv("RDMAV_FORK_SAFE", "1", 1);
	cr_assert(not(has_vm_flag(domain_cached_buffer(&loopback), "dc")));
}

/* The kernel refuses unshare(CLONE_NEWUSER) to a process that has a second thread. */
VARIANTS(company, no_thread_before_the_first_registration, both_kinds)
ParameterizedTest(struct variant *variant, company, no_thread_before_the_first_registration)
{
	variant_apply(variant);
	domain_open_unconnected(&loopback);
	cr_assert(not(has_thread("memmon")));
}

VARIANTS(company, own_advice_still_fails_a_move, both_kinds)
ParameterizedTest(struct variant *variant, company, own_advice_still_fails_a_move)
{
	char *p = fresh(4 * LEN);

	variant_apply(variant);
	if (getenv("RDMAV_FORK_SAFE"))
		cr_skip("verbs' fork safety gives the same advice");
	domain_open(&loopback);
	cr_assert(domain_caches(&loopback, p + LEN, LEN, CACHE_TIMEOUT_MS));
	cr_assert(zero(int, madvise(p + LEN, LEN, MADV_DONTFORK)));
	cr_assert(eq(ptr, mremap(p, 4 * LEN, 8 * LEN, MREMAP_MAYMOVE), MAP_FAILED));
	cr_assert(eq(int, errno, EFAULT));
}
