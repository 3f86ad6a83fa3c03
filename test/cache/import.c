// SPDX-License-Identifier: BSD-2-Clause
/* Runtimes that import a monitor of their own, as Open MPI does. */
#include <dlfcn.h>
#include <stdlib.h>

#include "domain.h"
#include "process.h"

struct runtime {
	struct fid_mem_monitor monitor;
	int starts, stops, subscriptions, valid_calls;
	int start_error, subscribe_error;
	bool denies;
};

static struct mm_loopback loopback;

static int start(struct fid_mem_monitor *monitor)
{
	struct runtime *runtime = (struct runtime *)monitor;

	runtime->starts++;
	return runtime->start_error;
}

static void stop(struct fid_mem_monitor *monitor)
{
	((struct runtime *)monitor)->stops++;
}

static int subscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct runtime *runtime = (struct runtime *)monitor;

	cr_assert(gt(int, runtime->starts, runtime->stops));
	runtime->subscriptions += !runtime->subscribe_error;
	return runtime->subscribe_error;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	cr_assert(gt(int, ((struct runtime *)monitor)->subscriptions--, 0));
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct runtime *runtime = (struct runtime *)monitor;

	runtime->valid_calls++;
	return !runtime->denies;
}

static struct fi_ops_mem_monitor ops = { sizeof(ops), start, stop, subscribe, unsubscribe, valid };

static struct runtime *new_runtime(void)
{
	static struct runtime runtimes[8], *next = runtimes;

	next->monitor.fid.fclass = FI_CLASS_MEM_MONITOR;
	next->monitor.export_ops = &ops;
	return next++;
}

static int import(struct runtime *runtime, uint64_t flags)
{
	return import_monitor(&runtime->monitor, flags);
}

static struct runtime *import_runtime(void)
{
	struct runtime *runtime = new_runtime();

	load_providers();
	cr_assert(zero(int, import(runtime, 0)));
	return runtime;
}

static void close_runtime(struct runtime *runtime)
{
	cr_assert(zero(int, fi_close(&runtime->monitor.fid)));
	cr_assert(eq(int, runtime->stops, runtime->starts));
	memset(runtime, 0xdd, sizeof(*runtime));
}

/* Nothing is released, so only the report can explain a new key. */
static void check_report(struct runtime *runtime)
{
	char *p = domain_cached_buffer(&loopback), *other = domain_cached_buffer(&loopback);
	uint64_t key = domain_key(&loopback, p, LEN), other_key = domain_key(&loopback, other, LEN);

	runtime->monitor.import_ops->notify(&runtime->monitor, p + LEN - 1, 1);
	cr_assert(ne(u64, domain_key(&loopback, p, LEN), key));
	cr_assert(eq(u64, domain_key(&loopback, other, LEN), other_key));
}

static const char *const orders[] = { "012", "120", "210" };

ParameterizedTestParameters(import, three_runtimes_leave)
{
	for (size_t i = 0; i < MM_COUNT(orders); i++)
		variant_add(NULL, i, orders[i]);
	return variants_added();
}

ParameterizedTest(struct variant *variant, import, three_runtimes_leave)
{
	struct runtime *runtimes[3] = { import_runtime(), import_runtime() };

	cr_assert(zero(int, runtimes[0]->starts));
	domain_open(&loopback);
	runtimes[2] = import_runtime();
	for (const char *closed = orders[variant->row]; *closed; closed++) {
		for (const char *open = closed; *open; open++)
			check_report(runtimes[*open - '0']);
		close_runtime(runtimes[*closed - '0']);
		domain_check_monitor(&loopback);
	}
}

/* With memmon off, the errors are libfabric's own. */
static const struct variant off_and_on[] = { { "off" }, { "auto" } };

VARIANTS(import, malformed_imports_get_the_errors_of_libfabric, off_and_on)
ParameterizedTest(struct variant *variant, import, malformed_imports_get_the_errors_of_libfabric)
{
	struct fi_ops_mem_monitor short_ops = { .size = sizeof(size_t) };
	struct runtime *runtime = new_runtime();

	variant_apply(variant);
	load_providers();
	cr_assert(eq(int, import(runtime, 1), -FI_EINVAL));
	runtime->monitor.fid.fclass = FI_CLASS_DOMAIN;
	cr_assert(eq(int, import(runtime, 0), -FI_EINVAL));
	runtime = new_runtime();
	runtime->monitor.export_ops = &short_ops;
	cr_assert(eq(int, import(runtime, 0), -FI_EINVAL));
	runtime = import_runtime();
	cr_assert(eq(int, import(runtime, 0), -FI_EBUSY));
	cr_assert(eq(int, fi_control(&runtime->monitor.fid, FI_ENABLE, NULL), -FI_ENOSYS));
	close_runtime(runtime);
}

Test(import, silent_runtime_changes_nothing)
{
	import_runtime();
	domain_open(&loopback);
	domain_check_monitor(&loopback);
}

Test(import, start_and_stop_follow_the_domains)
{
	struct runtime *runtime = import_runtime(), *broken = new_runtime();

	for (int round = 1; round <= 2; round++) {
		domain_open_unconnected(&loopback);
		cr_assert(eq(int, runtime->starts, round));
		cr_assert(eq(int, runtime->stops, round - 1));
		mm_loopback_close(&loopback);
		cr_assert(eq(int, runtime->stops, round));
	}
	domain_open(&loopback);
	broken->start_error = -FI_EIO;
	cr_assert(eq(int, import(broken, 0), -FI_EIO));
	domain_check_monitor(&loopback);
	cr_assert(zero(int, broken->subscriptions));
	cr_assert(zero(int, broken->stops));
}

Test(import, runtime_may_decline_and_deny)
{
	struct runtime *willing = import_runtime(), *runtime = import_runtime();
	int held;
	char *p;

	domain_open(&loopback);
	p = domain_cached_buffer(&loopback);
	held = willing->subscriptions;
	cr_assert(gt(int, held, 0));
	cr_assert(gt(int, runtime->valid_calls, 0));
	runtime->subscribe_error = -FI_ENOMEM;
	cr_assert(not(domain_caches(&loopback, fresh(LEN), LEN, 0)));
	cr_assert(eq(int, willing->subscriptions, held));
	runtime->subscribe_error = 0;
	runtime->denies = true;
	cr_assert(not(domain_caches(&loopback, p, LEN, 0)));
	runtime->denies = false;
	cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
}

Test(import, late_runtime_hears_of_every_cached_range)
{
	struct runtime *runtime;
	char *p;

	domain_open(&loopback);
	p = domain_cached_buffer(&loopback);
	runtime = import_runtime();
	cr_assert(domain_caches(&loopback, p, LEN, CACHE_TIMEOUT_MS));
	cr_assert(eq(int, runtime->subscriptions, 1));
}

Test(import, late_runtime_hears_nothing_of_a_second_domains_purge)
{
	static struct mm_loopback second;
	struct runtime *runtime;
	char *p;

	domain_open(&loopback);
	domain_open(&second);
	p = domain_cached_buffer(&loopback);
	runtime = import_runtime();
	cr_assert(domain_caches(&second, p, LEN, CACHE_TIMEOUT_MS));
	cr_assert(eq(int, runtime->subscriptions, 1));
}

Test(import, imports_alone_cache_only_while_one_is_there)
{
	struct runtime *runtime;
	char *p;

	setenv("FI_MEMMON_SOURCES", "import", 1);
	runtime = import_runtime();
	domain_open(&loopback);
	check_report(runtime);
	p = domain_cached_buffer(&loopback);
	capture_stderr();
	close_runtime(runtime);
	replace(p, LEN);
	cr_assert(domain_is_current(&loopback, p, LEN));
	cr_assert(not(domain_caches(&loopback, p, LEN, 20)));
	cr_assert(ne(ptr, strstr(captured_stderr(), "no source works"), NULL));
}

Test(import, an_importer_alone_is_not_relied_on)
{
	forbid_userfaultfd();
	forbid_writable_code();
	unsetenv("FI_MEMMON_SOURCES");
	capture_stderr();
	import_runtime();
	domain_open(&loopback);
	cr_assert(not(domain_caches(&loopback, fresh(LEN), LEN, 0)));
	cr_assert(ne(ptr, strstr(captured_stderr(), "no source works"), NULL));
}

/* It holds libfabric's slot, so memmon cannot be the monitor of verbs' own cache. */
Test(import, import_before_libfabric_starts_is_heeded)
{
	struct runtime *runtime = new_runtime();
	const char *text;

	cr_assert(zero(int, import(runtime, 0)));
	capture_stderr();
	domain_open(&loopback);
	text = captured_stderr();
	if (verbs_keeps_its_cache()) {
		cr_assert(
			ne(ptr, strstr(text, "not in charge: another monitor was imported"), NULL));
	} else {
		cr_assert(zero(sz, strlen(text)), "%s", text);
		domain_check_monitor(&loopback);
	}
	check_report(runtime);
	cr_assert(gt(int, runtime->valid_calls, 0));
	mm_loopback_close(&loopback);
	cr_assert(eq(int, runtime->starts, 1));
	close_runtime(runtime);
}

/* It cannot tell the domains apart, and says yes again once one of them has subscribed anew. */
Test(import, a_denial_reaches_every_domain)
{
	struct runtime *runtime = import_runtime();
	static struct mm_loopback second;
	uint64_t key;
	char *p;

	domain_open(&loopback);
	domain_open(&second);
	p = domain_cached_buffer(&loopback);
	key = domain_key(&second, p, LEN);
	runtime->denies = true;
	domain_key(&loopback, p, LEN);
	runtime->denies = false;
	cr_assert(ne(u64, domain_key(&second, p, LEN), key));
}

static int subscribe_and_relent(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	((struct runtime *)monitor)->denies = false;
	return subscribe(monitor, addr, len);
}

Test(import, a_miss_does_not_revive_what_a_runtime_has_disowned)
{
	static struct mm_loopback second;
	struct runtime *runtime;
	uint64_t key;
	char *p;

	ops.subscribe = subscribe_and_relent;
	runtime = import_runtime();
	domain_open(&loopback);
	domain_open(&second);
	p = domain_cached_buffer(&loopback);
	key = domain_key(&loopback, p, LEN);
	runtime->denies = true;
	domain_key(&second, p, LEN);
	cr_assert(ne(u64, domain_key(&loopback, p, LEN), key));
}

static _Atomic bool asked, answered;

static bool answer_slowly(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	asked = true;
	usleep(100000);
	answered = true;
	return true;
}

static void *hit(void *p)
{
	domain_key(&loopback, p, LEN);
	return NULL;
}

Test(import, closing_waits_for_a_hit_that_is_asking)
{
	static struct fi_ops_mem_monitor slow = { sizeof(slow), .valid = answer_slowly };
	struct fid_mem_monitor monitor = { { FI_CLASS_MEM_MONITOR }, &slow };
	char *p = fresh(LEN);
	pthread_t thread;

	domain_open(&loopback);
	cr_assert(zero(int, import_monitor(&monitor, 0)));
	hit(p);
	cr_assert(zero(int, pthread_create(&thread, NULL, hit, p)));
	while (!asked)
		usleep(100);
	cr_assert(zero(int, fi_close(&monitor.fid)));
	cr_assert(eq(int, answered, true));
	cr_assert(zero(int, pthread_join(thread, NULL)));
}

Test(import, a_named_sources_failure_does_not_hide_the_last_warning)
{
	static struct fi_ops_mem_monitor none = { sizeof(none) };
	struct fid_mem_monitor silent = { { FI_CLASS_MEM_MONITOR }, &none };
	const char *text;

	forbid_userfaultfd();
	setenv("FI_MEMMON_SOURCES", "userfaultfd,import", 1);
	capture_stderr();
	load_providers();
	cr_assert(zero(int, import_monitor(&silent, 0)));
	domain_open(&loopback);
	cr_assert(zero(int, fi_close(&silent.fid)));
	domain_key(&loopback, fresh(LEN), LEN);
	text = captured_stderr();
	cr_assert(ne(ptr, strstr(text, "asked for does not work"), NULL), "%s", text);
	cr_assert(ne(ptr, strstr(text, "no source works"), NULL), "%s", text);
}

Test(import, a_runtime_without_subscribe_stays_loaded)
{
	void *runtime;

	load_providers();
	runtime = dlopen(RUNTIME, RTLD_NOW);
	cr_assert(ne(ptr, runtime, NULL));
	cr_assert(zero(int, import_monitor(dlsym(runtime, "monitor"), 0)));
	cr_assert(zero(int, dlclose(runtime)));
	cr_assert(ne(ptr, dlopen(RUNTIME, RTLD_NOW | RTLD_NOLOAD), NULL));
	domain_open(&loopback);
	domain_check_monitor(&loopback);
}
