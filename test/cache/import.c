// SPDX-License-Identifier: BSD-2-Clause
/* Runtimes that import a monitor of their own, as Open MPI does. */
#include <stdlib.h>

#include "process.h"
#include "rig.h"

struct runtime {
	struct fid_mem_monitor monitor;
	int starts, stops, subscriptions, questions;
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

	CHECK(runtime->starts > runtime->stops);
	runtime->subscriptions += !runtime->subscribe_error;
	return runtime->subscribe_error;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	CHECK(((struct runtime *)monitor)->subscriptions-- > 0);
}

static bool valid(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	struct runtime *runtime = (struct runtime *)monitor;

	runtime->questions++;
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
	return rig_import(&runtime->monitor, flags);
}

static struct runtime *arrive(void)
{
	struct runtime *runtime = new_runtime();

	rig_load();
	CHECK(!import(runtime, 0));
	return runtime;
}

static void depart(struct runtime *runtime)
{
	CHECK(!fi_close(&runtime->monitor.fid) && runtime->stops == runtime->starts);
	memset(runtime, 0xdd, sizeof(*runtime));
}

/* Nothing is released, so only the report can explain a new key. */
static void check_report(struct runtime *runtime)
{
	char *p = rig_cached_buffer(&loopback), *other = rig_cached_buffer(&loopback);
	uint64_t key = rig_key(&loopback, p, LEN), other_key = rig_key(&loopback, other, LEN);

	runtime->monitor.import_ops->notify(&runtime->monitor, p + LEN - 1, 1);
	CHECK(rig_key(&loopback, p, LEN) != key && rig_key(&loopback, other, LEN) == other_key);
}

static void come_and_go(const void *order)
{
	struct runtime *runtimes[3] = { arrive(), arrive() };

	CHECK(!runtimes[0]->starts);
	rig_open(&loopback);
	runtimes[2] = arrive();
	for (const char *leaver = order; *leaver; leaver++) {
		for (const char *stayer = leaver; *stayer; stayer++)
			check_report(runtimes[*stayer - '0']);
		depart(runtimes[*leaver - '0']);
		rig_check_monitor(&loopback);
	}
}

__attribute__((constructor)) static void add_orders(void)
{
	static const char *const orders[] = { "012", "120", "210" };

	for (size_t i = 0; i < MM_COUNT(orders); i++)
		cases_add(come_and_go, orders[i], "three_runtimes_leave_as_%s", orders[i]);
}

static void check_malformed(const void *sources)
{
	struct fi_ops_mem_monitor short_ops = { .size = sizeof(size_t) };
	struct runtime *runtime = new_runtime();

	setenv("FI_MEMMON_SOURCES", sources, 1);
	rig_load();
	CHECK(import(runtime, 1) == -FI_EINVAL);
	runtime->monitor.fid.fclass = FI_CLASS_DOMAIN;
	CHECK(import(runtime, 0) == -FI_EINVAL);
	runtime = new_runtime();
	runtime->monitor.export_ops = &short_ops;
	CHECK(import(runtime, 0) == -FI_EINVAL);
	runtime = arrive();
	CHECK(import(runtime, 0) == -FI_EBUSY);
	CHECK(fi_control(&runtime->monitor.fid, FI_ENABLE, NULL) == -FI_ENOSYS);
	depart(runtime);
}

CASE(malformed_imports_get_the_errors_of_libfabric)
{
	CHECK(!cases_fork(check_malformed, "off"));
	check_malformed("auto");
}

CASE(silent_runtime_changes_nothing)
{
	arrive();
	rig_open(&loopback);
	rig_check_monitor(&loopback);
}

CASE(start_and_stop_follow_the_domains)
{
	struct runtime *runtime = arrive(), *broken = new_runtime();

	for (int round = 1; round <= 2; round++) {
		rig_open_domain(&loopback);
		CHECK(runtime->starts == round && runtime->stops == round - 1);
		mm_loopback_close(&loopback);
		CHECK(runtime->stops == round);
	}
	rig_open(&loopback);
	broken->start_error = -FI_EIO;
	CHECK(import(broken, 0) == -FI_EIO);
	rig_check_monitor(&loopback);
	CHECK(!broken->subscriptions && !broken->stops);
}

CASE(runtime_may_decline_and_deny)
{
	struct runtime *polite = arrive(), *runtime = arrive();
	int held;
	char *p;

	rig_open(&loopback);
	p = rig_cached_buffer(&loopback);
	held = polite->subscriptions;
	CHECK(held && runtime->questions);
	runtime->subscribe_error = -FI_ENOMEM;
	CHECK(!rig_prime(&loopback, fresh(LEN), LEN, 0) && polite->subscriptions == held);
	runtime->subscribe_error = 0;
	runtime->denies = true;
	CHECK(!rig_prime(&loopback, p, LEN, 0));
	runtime->denies = false;
	CHECK(rig_prime(&loopback, p, LEN, RIG_PATIENCE_MS));
}

CASE(late_runtime_hears_of_every_cached_range)
{
	struct runtime *runtime;
	char *p;

	rig_open(&loopback);
	p = rig_cached_buffer(&loopback);
	runtime = arrive();
	CHECK(rig_prime(&loopback, p, LEN, RIG_PATIENCE_MS) && runtime->subscriptions == 1);
}

CASE(imports_alone_cache_only_while_one_is_there)
{
	struct runtime *runtime;
	char *p;

	setenv("FI_MEMMON_SOURCES", "import", 1);
	runtime = arrive();
	rig_open(&loopback);
	check_report(runtime);
	p = rig_cached_buffer(&loopback);
	capture_stderr();
	depart(runtime);
	replace(p, LEN);
	CHECK(rig_current(&loopback, p, LEN) && !rig_prime(&loopback, p, LEN, 20));
	CHECK(strstr(captured_stderr(), "no source works"));
}

CASE(import_before_libfabric_starts_is_reported)
{
	struct runtime *runtime = new_runtime();

	CHECK(!import(runtime, 0));
	capture_stderr();
	rig_load();
	CHECK(strstr(captured_stderr(), "memmon: not in charge: another monitor was imported"));
	CHECK(!fi_close(&runtime->monitor.fid));
}
